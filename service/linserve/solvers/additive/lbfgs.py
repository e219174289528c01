"""Preconditioned L-BFGS (Nocedal and Wright, chapter 7). With the exact Hessian, its first step is Newton's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix

SHORTEST_STEP = 1e-6


class Minimum(NamedTuple):
    """The result of a minimisation.

    `point` is the last that was accepted, and `step` would be taken next. It is 0 unless it is known to be small.
    """

    point: Matrix
    step: Matrix
    converged: bool


def minimise(
    objective: Callable[[Matrix], tuple[float, Matrix]],
    point: Matrix,
    precondition: Callable[[Matrix], Matrix],
    tolerance: float,
    most_steps: int,
) -> Minimum:
    """`objective` gives a value and a gradient. The search ends when a step promises to gain less than `tolerance`."""
    history: list[tuple[Matrix, Matrix]] = []
    value, gradient = objective(point)
    for _ in range(most_steps):
        step = -_two_loop(gradient, history, precondition)
        if not -np.vdot(gradient, step) / 2 > tolerance:
            return Minimum(point, step, True)
        length = 1.0
        while not (found := objective(moved := point + length * step))[0] <= value:
            length /= 3
            if length < SHORTEST_STEP:
                # What is left to gain is lost in the rounding of the objective.
                return Minimum(point, 0 * step, True)
        if np.vdot(length * step, found[1] - gradient) > 0:
            history.append((length * step, found[1] - gradient))
        point, (value, gradient) = moved, found
    return Minimum(point, 0 * point, False)


def _two_loop(
    gradient: Matrix, history: list[tuple[Matrix, Matrix]], precondition: Callable[[Matrix], Matrix]
) -> Matrix:
    direction, shares = gradient, []
    for step, change in reversed(history):
        shares.append(np.vdot(step, direction) / np.vdot(step, change))
        direction = direction - shares[-1] * change
    direction = precondition(direction)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction = direction + step * (share - np.vdot(change, direction) / np.vdot(step, change))
    return direction
