"""Where to cut sorted rows into given shares, without parting rows that tie."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from linserve.arrays import Indices, Vector

MOST_CUTS = 2_000


class Quantiles(Struct, frozen=True):
    """The rising `values` at which the rows can be cut, and the share of rows `below` each, which is never 0 or 1."""

    values: Vector
    below: Vector

    @staticmethod
    def of(sample: Vector) -> "Quantiles":
        values, counts = np.unique(sample, return_counts=True)
        every = Quantiles(values[1:], counts.cumsum()[:-1] / len(sample))
        if len(every.values) <= MOST_CUTS:
            return every
        kept = np.unique(every._nearest(np.arange(1, MOST_CUTS) / MOST_CUTS))
        return Quantiles(every.values[kept], every.below[kept])

    def cuts(self, shares: Sequence[float]) -> Vector:
        """The value nearest to each of the rising `shares`. They all differ, so few values give fewer cuts."""
        rank = np.arange(len(shares))
        places = np.maximum.accumulate(self._nearest(np.array(shares)) - rank).clip(max=len(self.values) - len(rank))
        places += rank
        return self.values.take(places[places >= 0])

    def top(self, share: float) -> float:
        """The value from which about that share of the rows follow. It is infinite if there is no such cut."""
        return float(self.cuts([1 - share]).min(initial=np.inf)) if share else np.inf

    def _nearest(self, shares: Vector) -> Indices:
        return np.searchsorted((self.below[:-1] + self.below[1:]) / 2, shares)
