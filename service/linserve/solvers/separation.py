"""Finding out whether an unpenalised logistic fit exists.

A direction's *margins* are how far it moves each row's own class ahead of each other class. The classes are separated
when some direction has no negative margin and a positive one: the cost then falls along it for ever. Under separation
every Newton step has a margin of 1 or more, so one smaller step proves that the fit is finite; and the steps turn
toward a separating direction, which is then checked against every row.
"""

from functools import partial

import numpy as np

from linserve.features.inputs import Matrix, Vector
from linserve.solvers.design import Batch
from linserve.solvers.logistic_problem import Problem
from linserve.solvers.losses import per_class, scores_of
from linserve.solvers.objective import Scaling

# A Newton step's margins tend to 0 on rows that overlap, and to 1 or more on rows that are separated.
TIED = 0.1
ROUNDING = 1e-10
# Ordinary fits often start slowly, and are not worth a look until they have been slow this many times.
PATIENCE = 3


class Separated(Exception):
    """No finite fit exists. `columns` separate the classes: each of them alone, or else together, strongest first."""

    def __init__(self, columns: list[int], alone: bool = False) -> None:
        super().__init__(columns, alone)
        self.columns = columns
        self.alone = alone


class Watch:
    """Looks at the Newton steps of one fit that are slow, or that seem to be the last."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._spans: Vector | None = None
        self._looks = 0

    def is_finite(self, beta: Matrix, step: Matrix) -> bool:
        """Whether this step proves that a finite fit exists. Raises Separated if it shows that none does."""
        least, most = self._margin_range(step)
        if most - least < 0.5:
            return True
        self._looks += 1
        if self._looks < PATIENCE:
            return False
        if self._spans is None:
            self._spans = self._check_each_column()
        if self._margin_range(beta)[0] > ROUNDING * np.abs(beta[1:]).max(axis=1) @ self._spans:
            raise Separated(self._strongest(beta))
        if least > -TIED and (direction := self._separating(step)) is not None:
            raise Separated(self._strongest(direction))
        return False

    def _line(self, direction: Matrix) -> tuple[Vector, Matrix]:
        frame = self._problem.frame
        return Scaling(frame.centre, frame.scale).unscale(direction)

    def _margin_range(self, direction: Matrix) -> tuple[float, float]:
        least, most = zip(*self._problem.batches.map(partial(_margin_range, *self._line(direction))), strict=True)
        return min(least), max(most)

    def _check_each_column(self) -> Vector:
        """Raises Separated for the columns that each divide the classes alone. Gives every column's span."""
        problem = self._problem
        low, high = np.full((2, problem.classes, problem.shape[0] - 1), [[[np.inf]], [[-np.inf]]])
        for lows, highs in problem.batches.map(partial(_class_extremes, problem.classes)):
            low, high = np.minimum(low, lows), np.maximum(high, highs)
        spans: Vector = high.max(axis=0) - low.min(axis=0)
        divides = np.zeros(len(spans), dtype=bool)
        for cut in high if problem.has_intercept else [problem.frame.centre]:
            below, above = high <= cut, low >= cut
            divides |= (below | above).all(axis=0) & below.any(axis=0) & above.any(axis=0) & (spans > 0)
        if divides.any():
            raise Separated(np.flatnonzero(divides).tolist(), alone=True)
        return spans

    def _separating(self, step: Matrix) -> Matrix | None:
        """The step, less the part that moves its tied rows, if what remains separates the classes."""
        problem = self._problem
        ties = problem.curvature(partial(_tied_classes, *self._line(step)), np.arange(len(step) - 1))
        direction = step.ravel()
        for _ in range(3):
            moved = ties.times(direction)
            direction = direction - ties.solve(1e-12 * ties.diagonal, problem.free.ravel(), moved, 1e-5)
        least, most = self._margin_range(direction.reshape(step.shape))
        rounding = ROUNDING * np.abs(direction) @ np.sqrt(np.abs(ties.diagonal)) + 1e-15
        return direction.reshape(step.shape) if least >= -rounding and most > TIED else None

    def _strongest(self, direction: Matrix) -> list[int]:
        effects = np.ptp(per_class(direction[1:]), axis=1) * self._spans
        order = np.argsort(-effects, kind="stable")
        return [int(column) for column in order if effects[column] > 1e-6 * effects.max()]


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
