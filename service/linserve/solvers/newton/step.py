"""The Newton step: the least point of a quadratic model of the cost, plus the penalty."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from linserve.solvers.losses import least_slope
from linserve.solvers.newton.hessian import Curvature, Held, Mask
from linserve.solvers.newton.objective import Point, Problem
from linserve.solvers.passes import Indices
from linserve.terms.inputs import Matrix, Vector

# Under L1, a problem with more coefficients than this has its Hessian formed only for the terms in play.
MAX_WHOLE = 128
MAX_SIGN_CHANGES = 200
STRIDE = 5.0


class Step(NamedTuple):
    """`gain` is the fall in the objective that the slope promises. `decrement` is its root, which has no units."""

    change: Matrix
    gain: float
    decrement: float


def working_columns(problem: Problem, point: Point) -> Indices:
    """The terms that the next step may move: those in use, and those that most break the optimality conditions."""
    if not problem.penalty.l1 or point.beta.size <= MAX_WHOLE:
        return np.arange(len(point.beta) - 1)
    used = np.count_nonzero(point.beta[1:], axis=1) > 0
    pull = np.where(used, 0.0, np.abs(point.gradient[1:]).max(axis=1) / problem.scaling.scale)
    strongest = np.argsort(-pull)[: max(20, used.sum())]
    used[strongest[pull[strongest] > problem.penalty.l1]] = True
    return np.flatnonzero(used)


def newton_step(
    problem: Problem, point: Point, curvature: Curvature, accuracy: float, trail: list[Point], cautious: bool = False
) -> Step:
    """`trail` holds the points passed since the Hessian was formed, whose gradients bring it up to date.

    A `cautious` step is damped so that no one weight, moving alone, changes a row's score by more than STRIDE.
    """
    is_whole = len(curvature.columns) + 1 == len(point.beta)
    rows = slice(None) if is_whole else np.append(0, curvature.columns + 1)
    beta, l1, l2 = point.beta[rows].ravel(), problem.l1[rows].ravel(), problem.l2[rows].ravel()
    free = problem.free[rows].ravel()
    slope = point.gradient[rows].ravel() + l2 * beta
    if cautious:
        l2 = l2 + np.abs(least_slope(beta, slope, l1)) * problem.reach[rows].ravel() / STRIDE
    if problem.penalty.l1:
        unmet = _unmet(beta, slope, l1, curvature.diagonal + l2)
        # More terms than rows, or all classes of one term, make the Hessian singular.
        damping = 1e-11 if isinstance(curvature, Held) else min(unmet, 1.0)
        move = _Model(curvature, beta, slope, l1, l2 + damping * curvature.diagonal, free, accuracy).minimum() - beta
        gain = abs(_rise(beta, move, slope, l1))
    else:
        solve = partial(curvature.solve, l2, free, accuracy=accuracy)
        move, unmet = _corrected(solve, -slope, [*trail, point], problem.l2), 0.0
        gain = abs(float(slope @ move))
    change = np.zeros(problem.shape)
    change[rows] = move.reshape(-1, problem.shape[1])
    return Step(change, gain, max(gain**0.5, unmet))


def _corrected(solve: Callable[[Vector], Vector], right: Vector, points: list[Point], l2: Matrix) -> Vector:
    """Solve with the Hessian that BFGS updates make of the one behind `solve`, along these points."""
    if len(points) < 2:
        return solve(right)
    move = points[-1].beta - points[-2].beta
    move, turn = move.ravel(), (points[-1].gradient - points[-2].gradient + l2 * move).ravel()
    bend = move @ turn
    if bend <= 0:
        return _corrected(solve, right, points[:-1], l2)
    along = move @ right / bend
    solution = _corrected(solve, right - along * turn, points[:-1], l2)
    solution += (along - turn @ solution / bend) * move
    return solution


def _unmet(beta: Vector, slope: Vector, l1: Vector, diagonal: Vector) -> float:
    """The largest decrement of any one weight, which a step that is cut short cannot hide."""
    excess = np.abs(least_slope(beta, slope, l1)) * (l1 > 0)
    return float(np.divide(excess, np.sqrt(np.abs(diagonal)), out=np.zeros(len(beta)), where=diagonal > 0).max())


def _rise(x: Vector, move: Vector, slope: Vector, l1: Vector) -> float:
    """slope . move plus the change in the L1 term, summed so that the two cancel exactly near the optimum."""
    sign = np.sign(x)
    return float((slope + l1 * sign) @ move + l1 @ (np.abs(x + move) - sign * (x + move)))


class _Model(NamedTuple):
    """A quadratic about `beta` plus an L1 term. With the signs fixed it is a linear system, so search over signs."""

    curvature: Curvature
    beta: Vector
    slope: Vector
    l1: Vector
    l2: Vector
    free: Mask
    accuracy: float

    def minimum(self) -> Vector:
        x, slope, settled = self.beta, self.slope, False
        # A streamed Hessian costs passes, which are better spent at the next point.
        for _ in range(MAX_SIGN_CHANGES if isinstance(self.curvature, Held) else 3):
            entering = self.free & (x == 0) & (self.l1 > 0) & (np.abs(slope) > self.l1 * (1 + 1e-10))
            if settled and not entering.any():
                break
            move = self._toward_face_minimum(x, slope, entering)
            if settled and not move[entering].any():
                break
            move, product, settled = self._shortened(x, slope, move)
            x, slope = x + move, slope + product
        return x

    def _toward_face_minimum(self, x: Vector, slope: Vector, entering: Mask) -> Vector:
        sign = np.where(entering, -np.sign(slope), np.sign(x))
        staying = self.free & ((x != 0) | (self.l1 == 0))
        while True:
            move = self.curvature.solve(self.l2, staying | entering, -slope - self.l1 * sign, self.accuracy)
            backward = entering & (move * sign < 0)
            if not backward.any():
                return move
            entering = entering & ~backward

    def _shortened(self, x: Vector, slope: Vector, move: Vector) -> tuple[Vector, Vector, bool]:
        """A part of the move that lowers the model, with weights stopped at zero; its product; and if it is whole."""
        crossing = (x * (x + move) < 0) & (self.l1 > 0)
        stops = np.divide(-x, move, out=np.full(len(x), np.inf), where=crossing)
        first = min(stops.min(), 1.0)
        for length in [length for length in (1.0, 0.3, 0.1, 0.01) if length > first] + [first]:
            part = np.where(stops <= length, -x, length * move)
            product = self.curvature.times(part) + self.l2 * part
            if _rise(x, part, slope, self.l1) + part @ product / 2 < 0:
                break
        return part, product, not crossing.any()
