"""Solving with a Hessian that BFGS updates have brought up to date (Nocedal and Wright, chapter 7)."""

from collections.abc import Callable, Iterable

import numpy as np

from linserve.arrays import Matrix


def bfgs_solve(solve: Callable[[Matrix], Matrix], history: Iterable[tuple[Matrix, Matrix]], right: Matrix) -> Matrix:
    """The two-loop recursion. `solve` applies the inverse of the first Hessian.

    `history` has each step since then with the change that it made in the gradient, the oldest first. A step along
    which the objective did not curve upward is skipped.
    """
    updates = [(step, change, curvature) for step, change in history if (curvature := np.vdot(step, change)) > 0]
    shares = []
    for step, change, curvature in reversed(updates):
        shares.append(np.vdot(step, right) / curvature)
        right = right - shares[-1] * change
    solution = solve(right)
    for step, change, curvature in updates:
        solution = solution + step * (shares.pop() - np.vdot(change, solution) / curvature)
    return solution
