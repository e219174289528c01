"""Test rows and folds that are both later than the fitted rows and from other groups.

Groups are ranked by their last time, and at random where those tie. A fit sees the early rows of the early groups, and
is scored on the late rows of the late groups. The rest would leak either the future or a group, so they are purged.
"""

from collections.abc import Mapping

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.model.hashing import uniform_hash
from linserve.solvers.folds import Fold
from linserve.training.validation.quantiles import Quantiles
from linserve.training.validation.split import Numbered, Numbers
from linserve.training.validation.time_ordered import TimeOrderedSplit


class GroupedTimeOrderedSplit(TimeOrderedSplit, frozen=True, kw_only=True):
    """`ids` are all the groups, sorted, and `ranks` their ranks. Cutting the ranks as times are cut gives *cohorts*.

    A segment is `period * periods + cohort`.
    """

    ids: Vector
    ranks: Vector
    rank_order: Quantiles

    scheme = "grouped_time_ordered"

    @staticmethod
    def within(base: TimeOrderedSplit, groups: Vector, ids: Vector, last: Vector) -> "GroupedTimeOrderedSplit":
        """`groups` are those of a sample of the rows, and `last` is the last time of each of `ids`."""
        ranks = np.lexsort((uniform_hash(ids, base.seed), last)).argsort().astype(np.float64)
        return GroupedTimeOrderedSplit(
            base.seed,
            base.test_size,
            base.folds,
            times=base.times,
            earlier=base.earlier,
            ids=ids,
            ranks=ranks,
            rank_order=Quantiles.of(ranks[ids.searchsorted(groups)]),
        )

    def held_out(self, rows: Numbered) -> Mask:
        return super().held_out(rows) | self._in_late_group(rows)

    def tested(self, rows: Numbered) -> Mask:
        return super().held_out(rows) & self._in_late_group(rows)

    @property
    def segments(self) -> int:
        return self.periods**2

    def segment(self, rows: Numbered) -> Numbers:
        return super().segment(rows) * self.periods + self._period(self.rank_order, self._rank(rows))

    def schedule(self) -> list[Fold]:
        period, cohort = np.divmod(np.arange(self.segments), self.periods)
        return [
            Fold((period < now) & (cohort < now), (period == now) & (cohort >= now)) for now in range(1, self.periods)
        ]

    def stored_as(self, segment: int) -> int:
        return super().stored_as(segment // self.periods)

    def recalled(self, rows: Mapping[int, int]) -> dict[int, int]:
        return {number: period * self.periods + period for number, period in super().recalled(rows).items()}

    def _in_late_group(self, rows: Numbered) -> Mask:
        return self._rank(rows) >= self.rank_order.top(self.test_size)

    def _rank(self, rows: Numbered) -> Vector:
        assert rows.group is not None
        return self.ranks[self.ids.searchsorted(rows.group)]
