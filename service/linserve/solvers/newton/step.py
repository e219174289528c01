"""The Newton step: the least point of a quadratic model of the cost, plus the penalty."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.solvers.losses import least_subgradient
from linserve.solvers.newton.hessian import DenseHessian, Hessian
from linserve.solvers.newton.objective import Objective, Point

# Under L1, a objective with more coefficients than this has its Hessian formed only for the terms in play.
MAX_WHOLE = 128
MAX_SIGN_CHANGES = 200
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
    """`history` holds the points passed since the Hessian was formed, whose gradients bring it up to date.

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
        move = _L1Step(hessian, beta, gradient, l1, l2 + damping * hessian.diagonal, free, accuracy).minimum() - beta
        gain = abs(_first_order_change(beta, move, gradient, l1))
    else:
        solve = partial(hessian.solve, l2, free, accuracy=accuracy)
        move, violation = _bfgs_solve(solve, -gradient, [*history, point], objective.l2), 0.0
        gain = abs(float(gradient @ move))
    change = np.zeros(objective.shape)
    change[rows] = move.reshape(-1, objective.shape[1])
    return NewtonStep(change, gain, max(gain**0.5, violation) / objective.unit)


def _bfgs_solve(solve: Callable[[Vector], Vector], right: Vector, points: list[Point], l2: Matrix) -> Vector:
    """Solve with the Hessian that BFGS updates make of the one behind `solve`, along these points."""
    if len(points) < 2:
        return solve(right)
    move = points[-1].beta - points[-2].beta
    move, gradient_change = move.ravel(), (points[-1].gradient - points[-2].gradient + l2 * move).ravel()
    curvature = move @ gradient_change
    if curvature <= 0:
        return _bfgs_solve(solve, right, points[:-1], l2)
    along = move @ right / curvature
    solution = _bfgs_solve(solve, right - along * gradient_change, points[:-1], l2)
    solution += (along - gradient_change @ solution / curvature) * move
    return solution


def _kkt_violation(beta: Vector, gradient: Vector, l1: Vector, diagonal: Vector) -> float:
    """The largest decrement of any one weight, which a step that is cut short cannot hide."""
    excess = np.abs(least_subgradient(beta, gradient, l1)) * (l1 > 0)
    return float(np.divide(excess, np.sqrt(np.abs(diagonal)), out=np.zeros(len(beta)), where=diagonal > 0).max())


def _first_order_change(x: Vector, move: Vector, gradient: Vector, l1: Vector) -> float:
    """gradient . move plus the change in the L1 term, summed so that the two cancel exactly near the optimum."""
    sign = np.sign(x)
    return float((gradient + l1 * sign) @ move + l1 @ (np.abs(x + move) - sign * (x + move)))


class _L1Step(NamedTuple):
    """A quadratic about `beta` plus an L1 term. With the signs fixed it is a linear system, so search over signs."""

    hessian: Hessian
    beta: Vector
    gradient: Vector
    l1: Vector
    l2: Vector
    free: Mask
    accuracy: float

    def minimum(self) -> Vector:
        x, gradient, settled = self.beta, self.gradient, False
        # A streamed Hessian costs passes, which are better spent at the next point.
        for _ in range(MAX_SIGN_CHANGES if isinstance(self.hessian, DenseHessian) else 3):
            entering = self.free & (x == 0) & (self.l1 > 0) & (np.abs(gradient) > self.l1 * (1 + 1e-10))
            if settled and not entering.any():
                break
            move = self._toward_face_minimum(x, gradient, entering)
            if settled and not move[entering].any():
                break
            move, product, settled = self._shortened(x, gradient, move)
            x, gradient = x + move, gradient + product
        return x

    def _toward_face_minimum(self, x: Vector, gradient: Vector, entering: Mask) -> Vector:
        sign = np.where(entering, -np.sign(gradient), np.sign(x))
        staying = self.free & ((x != 0) | (self.l1 == 0))
        while True:
            move = self.hessian.solve(self.l2, staying | entering, -gradient - self.l1 * sign, self.accuracy)
            backward = entering & (move * sign < 0)
            if not backward.any():
                return move
            entering = entering & ~backward

    def _shortened(self, x: Vector, gradient: Vector, move: Vector) -> tuple[Vector, Vector, bool]:
        """A part of the move that lowers the model, with weights stopped at zero; its product; and if it is whole."""
        crossing = (x * (x + move) < 0) & (self.l1 > 0)
        stops = np.divide(-x, move, out=np.full(len(x), np.inf), where=crossing)
        first = min(stops.min(), 1.0)
        for length in [length for length in (1.0, 0.3, 0.1, 0.01) if length > first] + [first]:
            part = np.where(stops <= length, -x, length * move)
            product = self.hessian.times(part) + self.l2 * part
            if _first_order_change(x, part, gradient, self.l1) + part @ product / 2 < 0:
                break
        return part, product, not crossing.any()
