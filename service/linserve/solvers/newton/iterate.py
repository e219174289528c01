"""Newton's method for a family's objective, keeping a Hessian for as long as it gives fast progress."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Matrix
from linserve.solvers.newton.hessian import DenseHessian, Hessian
from linserve.solvers.newton.objective import Objective, Point
from linserve.solvers.newton.separation import SeparationCheck
from linserve.solvers.newton.step import NewtonStep, newton_step, working_columns

# The last step is taken too, so the error that remains is far below this bound on its decrement.
TOLERANCE = 1e-7
MAX_STEPS = 100
MAX_REFINING_STEPS = 10
# From this many coefficients, a Hessian costs many times as much as a gradient.
LARGE = 200


class Solution(NamedTuple):
    beta: Matrix
    converged: bool
    hessian: Hessian


def minimise(
    objective: Objective,
    start: Matrix | Point,
    hessian: Hessian | None = None,
    tolerance: float = TOLERANCE,
    progress: Callable[[int], None] | None = None,
) -> Solution:
    """Minimise the objective from `start`. `hessian` is a guess at the Hessian there.

    Where separation is possible this ends on a Hessian of all rows at the answer, or raises Unbounded.
    """
    separation = SeparationCheck(objective) if objective.family.can_separate and not objective.penalty.alpha else None
    if objective.is_small or not isinstance(hessian, DenseHessian):
        hessian = None
    columns = None if hessian or objective.penalty.l1 else objective.columns
    point = start if isinstance(start, Point) else objective.at(start, columns)
    previous, history = np.inf, list[Point]()
    for count in range(1, MAX_STEPS + 1):
        columns = working_columns(objective, point)
        hessian = point.hessian or hessian
        if hessian is None or not _covers(hessian, columns):
            hessian = objective.hessian_at(point.beta, columns)
            point = point._replace(hessian=hessian)
        if fresh := point.hessian is not None:
            history.clear()
        step = newton_step(objective, point, hessian, min(0.1, max(previous**0.5, 0.01)), history)
        pace, previous = step.decrement / previous, max(step.decrement, 1e-300)
        if progress:
            progress(count)
        close, slow = step.decrement <= tolerance, pace > _slowest_pace(objective, fresh)
        if separation and fresh and (close or slow):
            close &= separation.is_finite(point.beta, step.change)
        if close and (fresh or not separation):
            return Solution(point.beta + step.change, True, hessian)
        # The last Hessian rides on the pass that is likely to end the fit, unless a wrong guess would cost much.
        ending = (
            separation is not None and count > 1 and step.decrement * pace <= tolerance and objective.l1.size < LARGE
        )
        renew = objective.is_small or close or ending or slow or not isinstance(hessian, DenseHessian)
        history.append(Point(point.beta, point.cost, point.gradient, None))
        if moved := _advance(objective, point, step, hessian, columns if renew else None):
            point = moved
        elif fresh:
            break
        else:
            point = objective.at(point.beta, columns)
    assert hessian is not None
    return Solution(point.beta, False, hessian)


def refine(objective: Objective, near: Solution, remaining: float) -> Solution | None:
    """The minimum, from that of a nearly equal objective and with its Hessian; None unless the steps shrink quickly.

    It ends when the decrement that is left is about `remaining`.
    Steps toward a fit that does not exist shrink slowly, so this never returns one.
    """
    if not near.converged or not isinstance(near.hessian, DenseHessian):
        return None
    beta, previous, history = near.beta, np.inf, list[Point]()
    for count in range(MAX_REFINING_STEPS):
        point = objective.at(beta)
        if not np.isfinite(point.cost) or not _covers(near.hessian, working_columns(objective, point)):
            break
        step = newton_step(objective, point, near.hessian, 0.1, history)
        beta, pace = beta + step.change, step.decrement / previous
        if not pace < 0.5:
            break
        # What remains after this step is about its decrement times the pace.
        if step.decrement * (pace if count else 1.0) <= remaining:
            return Solution(beta, True, near.hessian)
        previous = step.decrement
        history.append(point)
    return None


def _slowest_pace(objective: Objective, fresh: bool) -> float:
    """A Hessian is kept while each step cuts the decrement to this share. A large one is worth many more steps."""
    return 0.25 if fresh or objective.l1.size < LARGE else 0.6


def _covers(hessian: Hessian, columns: Indices) -> bool:
    return hessian.columns is columns or set(hessian.columns.tolist()).issuperset(columns.tolist())


def _advance(
    objective: Objective, point: Point, step: NewtonStep, hessian: Hessian, columns: Indices | None
) -> Point | None:
    """A lower point, if one can be found. It has a new Hessian if `columns` are given, or if the step fell short."""
    length, moved = _search(objective, point, step, columns)
    if length == 1:
        return moved
    if length < 0.05:
        # A rare level that has overshot has next to no curvature, and its huge step holds back all the others.
        other = _search(objective, point, newton_step(objective, point, hessian, 0.1, [], cautious=True), None)[1]
        moved = min(filter(None, (moved, other)), key=objective.value, default=None)
    if moved is None:
        return None
    return moved._replace(hessian=objective.hessian_at(moved.beta, working_columns(objective, moved)))


def _search(
    objective: Objective, point: Point, step: NewtonStep, columns: Indices | None
) -> tuple[float, Point | None]:
    """The share of the step at which the objective falls, and the point there."""
    start = objective.value(point)
    # No step can gain more than the whole objective, so a longer one only comes from a vanishing Hessian.
    length = min(1.0, 4 * start / step.gain) if step.gain else 1.0
    for _ in range(20):
        trial = objective.at(point.beta + length * step.change, columns if length == 1 else None)
        rise, promised = objective.value(trial) - start, length * step.gain
        if rise <= 1e-13 * start + 1e-15 * objective.unit**2 - 1e-4 * promised:
            return length, trial
        length *= max(0.1, promised / (2 * (rise + promised)))
    return 0.0, None
