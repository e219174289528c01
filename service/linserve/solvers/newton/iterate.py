"""Newton's method for a logistic problem, keeping a Hessian for as long as it gives fast progress."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.solvers.newton.hessian import Curvature, Held
from linserve.solvers.newton.objective import Point, Problem
from linserve.solvers.newton.separation import Watch
from linserve.solvers.newton.step import Step, newton_step, working_columns
from linserve.solvers.passes import Indices
from linserve.terms.inputs import Matrix

# The last step is taken too, so the error that remains is far below this bound on its decrement.
TOLERANCE = 1e-7
MAX_STEPS = 100
# From this many coefficients, a Hessian costs many times as much as a gradient.
LARGE = 200


class Solution(NamedTuple):
    beta: Matrix
    converged: bool
    curvature: Curvature


def minimise(
    problem: Problem,
    start: Matrix | Point,
    curvature: Curvature | None = None,
    tolerance: float = TOLERANCE,
    progress: Callable[[int], None] | None = None,
) -> Solution:
    """`curvature` is a guess at the Hessian.

    With no penalty this ends on a Hessian of all rows at the answer, or raises Unbounded.
    """
    watch = None if problem.penalty.alpha else Watch(problem)
    if problem.is_small or not isinstance(curvature, Held):
        curvature = None
    columns = None if curvature or problem.penalty.l1 else np.arange(problem.shape[0] - 1)
    point = start if isinstance(start, Point) else problem.at(start, columns)
    previous, trail = np.inf, list[Point]()
    for count in range(1, MAX_STEPS + 1):
        columns = working_columns(problem, point)
        curvature = point.curvature or curvature
        if curvature is None or not _covers(curvature, columns):
            curvature = problem.curvature_at(point.beta, columns)
            point = point._replace(curvature=curvature)
        if fresh := point.curvature is not None:
            trail.clear()
        step = newton_step(problem, point, curvature, min(0.1, max(previous**0.5, 0.01)), trail)
        pace, previous = step.decrement / previous, max(step.decrement, 1e-300)
        if progress:
            progress(count)
        close, slow = step.decrement <= tolerance, pace > _slowest_pace(problem, fresh)
        if watch and fresh and (close or slow):
            close &= watch.is_finite(point.beta, step.change)
        if close and (fresh or not watch):
            return Solution(point.beta + step.change, True, curvature)
        # The last Hessian rides on the pass that is likely to end the fit, unless a wrong guess would cost much.
        ending = watch is not None and count > 1 and step.decrement * pace <= tolerance and problem.l1.size < LARGE
        renew = problem.is_small or close or ending or slow or not isinstance(curvature, Held)
        trail.append(point._replace(curvature=None))
        if moved := _advance(problem, point, step, curvature, columns if renew else None):
            point = moved
        elif fresh:
            break
        else:
            point = problem.at(point.beta, columns)
    assert curvature is not None
    return Solution(point.beta, False, curvature)


def _slowest_pace(problem: Problem, fresh: bool) -> float:
    """A Hessian is kept while each step cuts the decrement to this share. A large one is worth many more steps."""
    return 0.25 if fresh or problem.l1.size < LARGE else 0.6


def _covers(curvature: Curvature, columns: Indices) -> bool:
    return curvature.columns is columns or set(curvature.columns.tolist()).issuperset(columns.tolist())


def _advance(problem: Problem, point: Point, step: Step, curvature: Curvature, columns: Indices | None) -> Point | None:
    """A lower point, if one can be found. It has a new Hessian if `columns` are given, or if the step fell short."""
    length, moved = _search(problem, point, step, columns)
    if length == 1:
        return moved
    if length < 0.05:
        # A rare level that has overshot has next to no curvature, and its huge step holds back all the others.
        other = _search(problem, point, newton_step(problem, point, curvature, 0.1, [], cautious=True), None)[1]
        moved = min(filter(None, (moved, other)), key=problem.objective, default=None)
    if moved is None:
        return None
    return moved._replace(curvature=problem.curvature_at(moved.beta, working_columns(problem, moved)))


def _search(problem: Problem, point: Point, step: Step, columns: Indices | None) -> tuple[float, Point | None]:
    """The share of the step at which the objective falls, and the point there."""
    start = problem.objective(point)
    # No step can gain more than the whole objective, so a longer one only comes from a vanishing Hessian.
    length = min(1.0, 4 * start / step.gain) if step.gain else 1.0
    for _ in range(20):
        trial = problem.at(point.beta + length * step.change, columns if length == 1 else None)
        rise, promised = problem.objective(trial) - start, length * step.gain
        if rise <= 1e-13 * start - 1e-4 * promised:
            return length, trial
        length *= max(0.1, promised / (2 * (rise + promised)))
    return 0.0, None
