"""Finding out whether an unpenalised fit exists.

A direction's *margins* are how far it moves each row the way in which the row's loss falls for ever: its own class
ahead of each other class, or a count of 0 downward. Any move of a row that has no such way counts as negative. The
rows are separated when some direction has no negative margin and a positive one. Under separation every Newton step
has a margin of 1 or more, so one smaller step proves that the fit is finite; and the steps turn toward a separating
direction, which is then checked against every row.
"""

from functools import partial

import numpy as np

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch
from linserve.solvers.losses import scores_of
from linserve.solvers.newton.objective import Objective

# A Newton step's margins tend to 0 on rows that overlap, and to 1 or more on rows that are separated.
TIED = 0.1
ROUNDING = 1e-10
# Ordinary fits often start slowly, and are not worth a look until they have been slow this many times.
PATIENCE = 3


class Separated(Exception):
    """No finite fit exists. `columns` separate the rows: each of them alone, or else together, strongest first."""

    def __init__(self, columns: list[int]) -> None:
        super().__init__(columns)
        self.columns = columns


class Unbounded(Exception):
    """The cost falls for ever. `direction` is a beta that shows which weights grow as it does."""

    def __init__(self, direction: Matrix) -> None:
        super().__init__(direction)
        self.direction = direction


class SeparationCheck:
    """Looks at the Newton steps of one fit that are slow, or that seem to be the last."""

    def __init__(self, objective: Objective) -> None:
        self._objective = objective
        self._looks = 0

    def is_finite(self, beta: Matrix, step: Matrix) -> bool:
        """Whether this step proves that a finite fit exists. Raises Unbounded if it shows that none does."""
        least, most = self._margin_range(step)
        if max(most, 0) - min(least, 0) < 0.5:
            return True
        self._looks += 1
        if self._looks < PATIENCE:
            return False
        if self._looks == PATIENCE and (alone := dividing_columns(self._objective)).any():
            direction = np.zeros_like(beta)
            direction[1:, -1] = alone
            raise Unbounded(direction)
        margin = self._margin_range(beta)[0]
        if margin > 0 and margin > ROUNDING * np.vdot(np.abs(beta), self._objective.reach):
            raise Unbounded(beta)
        if least > -TIED:
            self._check_direction(step)
        return False

    def _line(self, direction: Matrix) -> tuple[Vector, Matrix, Family]:
        weights = direction[1:]
        return direction[0] - self._objective.unscaled.centre @ weights, weights, self._objective.family

    def _margin_range(self, direction: Matrix) -> tuple[float, float]:
        least, most = zip(*self._objective.batches.map(partial(_margin_range, *self._line(direction))), strict=True)
        return min(least), max(most)

    def _check_direction(self, step: Matrix) -> None:
        """Takes out the part of the step that moves its tied rows, and sees if what remains separates the rows."""
        objective = self._objective
        ties = objective.hessian(partial(_tie_curvature, *self._line(step)), np.arange(len(step) - 1))
        diagonal, direction = np.abs(ties.diagonal), step.ravel()
        for _ in range(3):
            direction = direction - ties.solve(1e-9 * diagonal, objective.free.ravel(), ties.times(direction), 1e-5)
        least, most = self._margin_range(direction.reshape(step.shape))
        if most > TIED and least >= -ROUNDING * np.abs(direction) @ np.sqrt(diagonal) - 1e-15:
            raise Unbounded(direction.reshape(step.shape))


def dividing_columns(objective: Objective) -> Mask:
    """The columns that alone put some groups of rows on one side of a value, and the rest on the other."""
    family, columns = objective.family, objective.shape[0] - 1
    low, high = np.full((2, max(family.outputs, 3), columns), [[[np.inf]], [[-np.inf]]])
    for lows, highs in objective.batches.map(partial(_group_extremes, family)):
        low, high = np.minimum(low, lows), np.maximum(high, highs)
    divides = np.zeros(columns, dtype=bool)
    for cut in high if objective.has_intercept else [objective.unscaled.centre]:
        below, above = high <= cut, low >= cut
        if family.outputs > 1:
            divides |= (below | above).all(axis=0) & below.any(axis=0) & above.any(axis=0)
        else:
            divides |= below[1] & above[1] & ((below[0] & above[2]) | (above[0] & below[2]))
    divides &= low.min(axis=0) < high.max(axis=0)
    return divides


def _margins(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> Matrix:
    """A direction's margins: one a row, or with several outputs one a row and class, which is 0 for its own class."""
    moves = scores_of(batch.X, intercept, weights)
    if family.outputs == 1:
        side = family.recession(batch.y)[:, None]
        return side * moves if np.count_nonzero(side) == len(side) else np.where(side, side * moves, -np.abs(moves))
    margins: Matrix = moves[np.arange(len(moves)), batch.y.astype(np.intp)][:, None] - moves
    return margins


def _margin_range(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> tuple[float, float]:
    margins = _margins(intercept, weights, family, batch)
    if family.outputs > 1:
        margins = margins[batch.y[:, None] != np.arange(family.outputs)]
    return margins.min(), margins.max()


def _tie_curvature(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> Matrix:
    """A curvature whose Hessian is zero along just those directions that keep this one's ties."""
    tied = _margins(intercept, weights, family, batch) < TIED
    curvature: Matrix = tied / (tied.sum(axis=1, keepdims=True) if family.outputs > 1 else 4)
    return curvature


def _group_extremes(family: Family, batch: Batch) -> tuple[Matrix, Matrix]:
    """Each column's range in each class or, with one output, in the rows whose recession is -1, 0 and 1."""
    groups: Indices = (batch.y if family.outputs > 1 else family.recession(batch.y) + 1).astype(np.intp)
    low, high = np.full((2, max(family.outputs, 3), batch.X.width), [[[np.inf]], [[-np.inf]]])
    for index in np.bincount(groups).nonzero()[0].tolist():
        low[index], high[index] = batch.X.take((groups == index).nonzero()[0]).bounds()
    return low, high
