"""Finding out whether an unpenalised logistic fit exists.

A direction's *margins* are how far it moves each row's own class ahead of each other class. The classes are separated
when some direction has no negative margin and a positive one: the cost then falls along it for ever. Under separation
every Newton step has a margin of 1 or more, so one smaller step proves that the fit is finite; and the steps turn
toward a separating direction, which is then checked against every row.
"""

from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.solvers.design import Batch
from linserve.solvers.losses import per_class, scores_of
from linserve.solvers.newton.hessian import Held, Mask
from linserve.solvers.newton.objective import Problem
from linserve.solvers.objective import Scaling
from linserve.solvers.passes import column_moments
from linserve.terms.inputs import Matrix, Vector

# A Newton step's margins tend to 0 on rows that overlap, and to 1 or more on rows that are separated.
TIED = 0.1
ROUNDING = 1e-10
# Ordinary fits often start slowly, and are not worth a look until they have been slow this many times.
PATIENCE = 3


class Separated(Exception):
    """No finite fit exists. `columns` separate the classes: each of them alone, or else together, strongest first."""

    def __init__(self, columns: list[int]) -> None:
        super().__init__(columns)
        self.columns = columns


class Unbounded(Exception):
    """The cost falls for ever. `direction` is a beta that shows which weights grow as it does."""

    def __init__(self, direction: Matrix) -> None:
        super().__init__(direction)
        self.direction = direction


class Watch:
    """Looks at the Newton steps of one fit that are slow, or that seem to be the last."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._looks = 0

    def is_finite(self, beta: Matrix, step: Matrix) -> bool:
        """Whether this step proves that a finite fit exists. Raises Unbounded if it shows that none does."""
        least, most = self._margin_range(step)
        if max(most, 0) - min(least, 0) < 0.5:
            return True
        self._looks += 1
        if self._looks < PATIENCE:
            return False
        if self._looks == PATIENCE and (alone := dividing_columns(self._problem)).any():
            direction = np.zeros_like(beta)
            direction[1:, -1] = alone
            raise Unbounded(direction)
        if self._margin_range(beta)[0] > ROUNDING * np.vdot(np.abs(beta), self._problem.reach):
            raise Unbounded(beta)
        if least > -TIED:
            self._check_direction(step)
        return False

    def _line(self, direction: Matrix) -> tuple[Vector, Matrix]:
        frame = self._problem.frame
        return Scaling(frame.centre, frame.scale).unscale(direction)

    def _margin_range(self, direction: Matrix) -> tuple[float, float]:
        least, most = zip(*self._problem.batches.map(partial(_margin_range, *self._line(direction))), strict=True)
        return min(least), max(most)

    def _check_direction(self, step: Matrix) -> None:
        """Takes out the part of the step that moves its tied rows, and sees if what remains separates the classes."""
        problem = self._problem
        ties = problem.curvature(partial(_tied_classes, *self._line(step)), np.arange(len(step) - 1))
        diagonal, direction = np.abs(ties.diagonal), step.ravel()
        for _ in range(3):
            direction = direction - ties.solve(1e-9 * diagonal, problem.free.ravel(), ties.times(direction), 1e-5)
        least, most = self._margin_range(direction.reshape(step.shape))
        if most > TIED and least >= -ROUNDING * np.abs(direction) @ np.sqrt(diagonal) - 1e-15:
            raise Unbounded(direction.reshape(step.shape))


def dividing_columns(problem: Problem) -> Mask:
    """The columns that alone put some classes on one side of a value, and the rest on the other."""
    low, high = np.full((2, problem.classes, problem.shape[0] - 1), [[[np.inf]], [[-np.inf]]])
    for lows, highs in problem.batches.map(partial(_class_extremes, problem.classes)):
        low, high = np.minimum(low, lows), np.maximum(high, highs)
    divides = np.zeros(problem.shape[0] - 1, dtype=bool)
    for cut in high if problem.has_intercept else [problem.frame.centre]:
        below, above = high <= cut, low >= cut
        divides |= (below | above).all(axis=0) & below.any(axis=0) & above.any(axis=0)
    divides &= low.min(axis=0) < high.max(axis=0)
    return divides


def strongest_columns(problem: Problem, direction: Matrix) -> list[int]:
    """The columns that the direction uses, in falling order of the effect that no other column could take over."""
    sizes = np.ptp(per_class(direction[1:]), axis=1)
    effects = sizes * np.sqrt(column_moments(problem.batches, problem.frame)[1])
    used = effects > 1e-5 * effects.max()
    even = replace(problem, classes=2)
    spread = even.curvature_at(np.zeros(even.shape), np.arange(len(sizes)))
    if isinstance(spread, Held):
        effects = sizes / np.sqrt(spread.inverse(even.free.ravel()).diagonal()[-len(sizes) :])
    return [int(column) for column in np.argsort(-effects, kind="stable") if used[column]]


def _margins(intercept: Vector, weights: Matrix, batch: Batch) -> Matrix:
    scores = per_class(scores_of(batch.X, intercept, weights))
    margins: Matrix = scores[np.arange(len(scores)), batch.y.astype(np.intp)][:, None] - scores
    return margins


def _margin_range(intercept: Vector, weights: Matrix, batch: Batch) -> tuple[float, float]:
    if len(intercept) == 1:
        margins = scores_of(batch.X, intercept, weights)[:, 0] * (2 * batch.y - 1)
    else:
        margins = _margins(intercept, weights, batch)[batch.y[:, None] != np.arange(len(intercept))]
    return margins.min(), margins.max()


def _tied_classes(intercept: Vector, weights: Matrix, batch: Batch) -> Matrix:
    """Equal chances for a row's class and those tied with it. Their Hessian is zero along directions that keep ties."""
    tied = _margins(intercept, weights, batch) < TIED
    chances: Matrix = tied / tied.sum(axis=1, keepdims=True)
    return chances


def _class_extremes(classes: int, batch: Batch) -> tuple[Matrix, Matrix]:
    low, high = np.full((classes, batch.X.width), np.inf), np.full((classes, batch.X.width), -np.inf)
    for index in np.unique(batch.y).astype(np.intp):
        low[index], high[index] = batch.X.take(np.flatnonzero(batch.y == index)).bounds()
    return low, high
