"""The latest rows are the test rows, and each fold is fitted to the past and scored on the period that follows.

That is rolling-origin evaluation with an expanding window, as in scikit-learn's TimeSeriesSplit. Rows with the same
time are never parted.
"""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.model.methods_used import Scheme
from linserve.solvers.folds import Fold
from linserve.training.validation.quantiles import Quantiles
from linserve.training.validation.split import Numbered, Numbers, Split


class TimeOrderedSplit(Split, frozen=True, kw_only=True):
    """A segment is a period. `earlier` is the share of all rows that an earlier version learned, which come first."""

    times: Quantiles
    earlier: float = 0.0

    scheme: ClassVar[Scheme] = "time_ordered"

    @staticmethod
    def of(base: Split, times: Vector, earlier: float = 0.0) -> "TimeOrderedSplit":
        """`times` are those of a sample of the rows."""
        return TimeOrderedSplit(base.seed, base.test_size, base.folds, times=Quantiles.of(times), earlier=earlier)

    @property
    def tested_from(self) -> float:
        # Appended rows that all have one time can be tested whole, by a fit to the earlier ones.
        is_one_step = self.test_size and self.earlier and not len(self.times.values)
        return -math.inf if is_one_step else self.times.top(self.test_size)

    def held_out(self, rows: Numbered) -> Mask:
        assert rows.order is not None
        return rows.order >= self.tested_from

    @property
    def periods(self) -> int:
        """The first has no past, so it is only ever fitted."""
        return 1 if self.folds == 1 else self.folds + 1

    @property
    def segments(self) -> int:
        return self.periods

    def segment(self, rows: Numbered) -> Numbers:
        assert rows.order is not None
        return self._period(self.times, rows.order)

    def schedule(self) -> list[Fold]:
        period = np.arange(self.periods)
        return [Fold(period < now, period == now) for now in range(1, self.periods)]

    def stored_as(self, segment: int) -> int:
        return max(segment - 1, 0)

    def recalled(self, rows: Mapping[int, int]) -> dict[int, int]:
        """Each goes to the period in which its middle row now lies."""
        counts = np.array([rows[number] for number in sorted(rows)])
        middles = (counts.cumsum() - counts / 2) / counts.sum() * self.earlier
        return dict(zip(sorted(rows), (middles * self.periods).astype(int).tolist(), strict=True))

    def _period(self, quantiles: Quantiles, values: Vector) -> Numbers:
        """Periods have equal shares of all rows, earlier ones included. The highest values are always in the last."""
        ends = ((period / self.periods - self.earlier) / (1 - self.earlier) for period in range(1, self.periods))
        cuts = quantiles.cuts([share for share in ends if share > 0])
        return np.searchsorted(cuts, values, "right") + (self.periods - 1 - len(cuts))
