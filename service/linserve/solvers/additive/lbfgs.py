"""Preconditioned L-BFGS (Nocedal and Wright, chapter 7). With the exact Hessian, its first step is Newton's."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix
from linserve.solvers.bfgs import bfgs_solve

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
    """Minimise an `objective` that gives a value and a gradient, until a step promises less than `tolerance`."""
    history: list[tuple[Matrix, Matrix]] = []
    value, gradient = objective(point)
    for _ in range(most_steps):
        step = -bfgs_solve(precondition, history, gradient)
        if not -np.vdot(gradient, step) / 2 > tolerance:
            return Minimum(point, step, True)
        length = 1.0
        while not (found := objective(moved := point + length * step))[0] <= value:
            length /= 3
            if length < SHORTEST_STEP:
                # What is left to gain is lost in the rounding of the objective.
                return Minimum(point, 0 * step, True)
        history.append((length * step, found[1] - gradient))
        point, (value, gradient) = moved, found
    return Minimum(point, 0 * point, False)
