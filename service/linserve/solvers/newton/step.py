"""The Newton step: the least point of a quadratic model of the cost, plus the penalty."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Matrix, Vector
from linserve.solvers.bfgs import bfgs_solve
from linserve.solvers.newton.hessian import DenseHessian, Hessian
from linserve.solvers.newton.l1_step import L1Step, first_order_change
from linserve.solvers.newton.objective import Objective, Point
from linserve.solvers.objective import least_subgradient

# Under L1, an objective with more coefficients than this has its Hessian formed only for the terms in play.
MAX_WHOLE = 128
STRIDE = 5.0


class NewtonStep(NamedTuple):
    """A proposed `change` in beta.

    `gain` is the fall in the objective that the gradient promises. `decrement` is its root, which has no units.
    """

    change: Matrix
    gain: float
    decrement: float


def working_columns(objective: Objective, point: Point) -> Indices:
    """The terms that the next step may move: those in use, and those that most break the optimality conditions."""
    if not objective.penalty.l1 or point.beta.size <= MAX_WHOLE:
        return objective.columns
    used = np.count_nonzero(point.beta[1:], axis=1) > 0
    violation = np.where(used, 0.0, np.abs(point.gradient[1:]).max(axis=1) / objective.scaling.scale)
    strongest = np.argsort(-violation)[: max(20, used.sum())]
    used[strongest[violation[strongest] > objective.penalty.l1]] = True
    return np.flatnonzero(used)


def newton_step(
    objective: Objective, point: Point, hessian: Hessian, accuracy: float, history: list[Point], cautious: bool = False
) -> NewtonStep:
    """The step from a point. `history` holds the points since the Hessian was formed, which bring it up to date.

    A `cautious` step is damped so that no one weight, moving alone, changes a row's score by more than STRIDE.
    """
    is_whole = len(hessian.columns) + 1 == len(point.beta)
    rows = slice(None) if is_whole else np.append(0, hessian.columns + 1)
    beta, l1, l2 = point.beta[rows].ravel(), objective.l1[rows].ravel(), objective.l2[rows].ravel()
    free = objective.free[rows].ravel()
    gradient = point.gradient[rows].ravel() + l2 * beta
    if cautious:
        l2 = l2 + np.abs(least_subgradient(beta, gradient, l1)) * objective.reach[rows].ravel() / STRIDE
    if objective.penalty.l1:
        violation = _kkt_violation(beta, gradient, l1, hessian.diagonal + l2)
        # More terms than rows, or all classes of one term, make the Hessian singular.
        damping = 1e-11 if isinstance(hessian, DenseHessian) else min(violation / objective.unit, 1.0)
        move = L1Step(hessian, beta, gradient, l1, l2 + damping * hessian.diagonal, free, accuracy).minimum() - beta
        gain = abs(first_order_change(beta, move, gradient, l1))
    else:
        solve = partial(hessian.solve, l2, free, accuracy=accuracy)
        move, violation = bfgs_solve(solve, _secants([*history, point], objective.l2), -gradient), 0.0
        gain = abs(float(gradient @ move))
    change = np.zeros(objective.shape)
    change[rows] = move.reshape(-1, objective.shape[1])
    return NewtonStep(change, gain, max(gain**0.5, violation) / objective.unit)


def _secants(points: list[Point], l2: Matrix) -> Iterator[tuple[Vector, Vector]]:
    """Each move from one point to the next, with the change in the gradient of the cost and the L2 term."""
    for before, after in pairwise(points):
        move = after.beta - before.beta
        yield move.ravel(), (after.gradient - before.gradient + l2 * move).ravel()


def _kkt_violation(beta: Vector, gradient: Vector, l1: Vector, diagonal: Vector) -> float:
    """The largest decrement of any one weight, which a step that is cut short cannot hide."""
    excess = np.abs(least_subgradient(beta, gradient, l1)) * (l1 > 0)
    return float(np.divide(excess, np.sqrt(np.abs(diagonal)), out=np.zeros(len(beta)), where=diagonal > 0).max())
