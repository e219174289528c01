"""The shapes that an effect may take along one basis.

A *table* has a row for each slot and a column for each shape. Tables here are centred on the training rows, and scaled
so that coefficients of variance 1 give an effect of variance 1. So one prior variance means the same for any of them.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Mask, Matrix, Vector
from linserve.solvers.additive.observations import Observations
from linserve.terms.encoding import Term
from linserve.terms.transforms import Basis, Curve, Hour, Season
from linserve.terms.transforms.curve import evenly_spaced

SMOOTH_SHAPES = 12
RANK_BANDWIDTH, WIDEST_SPACING = 0.1, 3
PAIR_KNOTS = 24
# In a product, the size of a straight line and of the main effect's own shape, beside that of the steps.
LINE_SCALE, EFFECT_SCALE = 0.5, 0.7
# In a product, a category's rarer levels beyond this count keep only their main effect.
PRODUCT_LEVELS = 300
# A positive input whose largest value is this many times its median also gets its logarithm as a shape.
SKEWED = 3


class Axis(Struct, frozen=True):
    """A basis, the share of the rows in each of its slots, and the slots that enough rows have to be `estimable`.

    A `Curve` here has an outer knot beyond each end of the data. Only its straight line carries on to those.
    """

    basis: Basis
    shares: Vector
    estimable: Mask

    @property
    def is_ordered(self) -> bool:
        return bool(self.basis.knots) or isinstance(self.basis, Hour)

    def main_tables(self) -> dict[str, Matrix]:
        """The parts of a main effect, by kind."""
        if not self.is_ordered:
            is_binary = np.count_nonzero(self.estimable) <= 2
            return {"straight": self._margin_of_levels()} if is_binary else {"levels": self._levels(self.estimable)}
        knots, ranks = np.array(self.basis.knots), np.arange(len(self.shares), dtype=float)
        # A cycle has no straight part. An empty one keeps its term in the model when no bend earns a place.
        tables = {"straight": np.zeros((len(ranks), 0))}
        if isinstance(self.basis, Curve):
            ranks = (ranks - 1).clip(0, len(ranks) - 3)
            tables["straight"] = _standardised(knots[:, None], self.shares)
            if len(knots) > 4 and knots[1] >= 0 and knots[-2] > SKEWED * knots[self.shares.cumsum().searchsorted(0.5)]:
                logarithm = np.log(np.maximum(knots, knots[1]) + (knots[2] if knots[1] == 0 else 0))
                tables["logarithm"] = _standardised(logarithm[:, None], self.shares)
        if ranks[-1] > 1:
            tables["smooth"] = self._smooth(_smoothed_ranks(knots) if isinstance(self.basis, Curve) else ranks)
            tables["steps"] = _standardised(self._periodic(_steps(ranks)), self.shares)
        return tables

    def margin(self, effect: Matrix | None, sample: Observations) -> tuple[Basis, Matrix]:
        """The basis and table to use in a product. It favours the main `effect`'s own shape and steps."""
        if not self.is_ordered:
            return self.basis, self._margin_of_levels()
        is_curve, slots = isinstance(self.basis, Curve), np.arange(len(self.shares), dtype=float)
        kept = evenly_spaced(slots[1:-1] if is_curve else slots, PAIR_KNOTS).astype(np.intp)
        basis = (
            replace(self.basis, knots=tuple(self.basis.knots[at] for at in kept)) if self.basis.knots else self.basis
        )
        shares, steps = sample.means(Term((basis,))), _steps(np.arange(len(kept), dtype=float))
        if effect is not None and (changes := np.square(np.diff(effect[kept], axis=0)).sum(axis=1)).any():
            steps *= np.sqrt(1 + changes / changes.mean())
        table = _standardised(self._periodic(steps), shares)
        if is_curve:
            table = np.hstack([table, LINE_SCALE * _standardised(np.array(basis.knots)[:, None], shares)])
        if effect is not None:
            table = np.hstack([table, EFFECT_SCALE * _standardised(effect[kept], shares)])
        return basis, _principal_shapes(table, shares)

    def _smooth(self, ranks: Vector) -> Matrix:
        """A line in the knots' ranks, and bends with a prior on second differences, as in a P-spline."""
        line = np.column_stack([np.ones(len(ranks)), ranks])
        bends = np.maximum(ranks[:, None] - np.unique(ranks)[1:-1], 0)
        bends -= line @ np.linalg.lstsq(line, bends)[0]
        parts = [bends] if isinstance(self.basis, Season) else [ranks[:, None], bends]
        table = np.hstack([_standardised(self._periodic(part), self.shares) for part in parts])
        return _principal_shapes(table, self.shares)[:, :SMOOTH_SHAPES]

    def _periodic(self, table: Matrix) -> Matrix:
        """A season's shapes are tilted so that they end where they start."""
        if not isinstance(self.basis, Season):
            return table
        tilted: Matrix = table - np.outer(np.linspace(0, 1, len(table)), table[-1] - table[0])
        return tilted

    def _levels(self, chosen: Mask) -> Matrix:
        """An indicator for each chosen level. A level that is not estimable stays at the average effect."""
        shares = self.shares * self.estimable
        indicators = np.equal.outer(np.arange(len(chosen)), chosen.nonzero()[0]).astype(float)
        return _standardised(indicators, shares / (shares.sum() or 1)) * self.estimable[:, None]

    def _margin_of_levels(self) -> Matrix:
        is_common = np.zeros(len(self.shares), bool)
        is_common[np.argsort(-self.shares, kind="stable")[:PRODUCT_LEVELS]] = True
        return _principal_shapes(self._levels(is_common & self.estimable), self.shares)


def _smoothed_ranks(knots: Vector) -> Vector:
    """A curve's knots on a scale that spreads the rows evenly, but on which a smooth curve stays smooth.

    Plain ranks would pass on the chance differences between one quantile's spacing and the next.
    """
    spacings = np.diff(knots[1:-1])
    places = np.arange(len(spacings)) / len(spacings)
    kernel = np.exp(-np.square(np.subtract.outer(places, places) / RANK_BANDWIDTH) / 2)
    # The geometric mean keeps one wide gap from squeezing its neighbours together.
    typical = np.exp(kernel @ np.log(spacings) / kernel.sum(axis=1))
    return np.cumsum([0, 0, *(spacings / typical).clip(max=WIDEST_SPACING), 0])


def _steps(ranks: Vector) -> Matrix:
    """A step between each knot and the next. Independent steps are a prior on first differences."""
    return (ranks[:, None] > np.arange(ranks[-1])).astype(float)


def _standardised(table: Matrix, shares: Vector) -> Matrix:
    """The table, centred and scaled to a total variance of 1. It has no columns if nothing varies over the rows."""
    table = table - shares @ table
    largest = np.abs(table).max(initial=0)
    table /= largest or 1
    variance = shares @ np.square(table).sum(axis=1)
    return table / np.sqrt(variance) if variance > 1e-20 else table[:, :0]


def _principal_shapes(table: Matrix, shares: Vector) -> Matrix:
    """The same prior as uncorrelated shapes, the largest first, so that leaving out the last ones loses least."""
    if not table.size:
        return table
    variances, directions = np.linalg.eigh(table.T @ (shares[:, None] * table))
    shapes: Matrix = table @ directions[:, variances > 1e-10 * variances[-1]][:, ::-1] / np.sqrt(variances.sum())
    return shapes
