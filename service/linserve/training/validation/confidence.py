"""Confidence intervals for metrics, from the rows that they were measured on.

A metric is a weighted mean over units, which are rows or groups of rows. Errors have long tails, and a sample that
lacks the rare large ones has both too low a mean and too low a variance, so a normal or bootstrap interval is too
short just when it matters. Each end is therefore a quantile of the Bayesian bootstrap of the units plus one more: the
most extreme that is known. That is Gaffke's bound, which for a proportion is Clopper and Pearson's. The quantile comes
from three moments, so nothing is resampled.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.families import Family
from linserve.families.influence import Influence
from linserve.model.metric_names import INTERVAL_LEVEL, finite
from linserve.model.student import t_critical

FEWEST_UNITS = 3


class ScoredRows(NamedTuple):
    """Rows that are not `measured` are training rows. They add nothing to a metric, but show how large errors get."""

    scores: Matrix
    y: Vector
    weights: Vector
    measured: Mask
    groups: NDArray[Any] | None = None

    def where(self, kept: Mask) -> "ScoredRows":
        """A copy, which keeps no block in memory."""
        return ScoredRows._make(None if field is None else field[kept] for field in self)

    @staticmethod
    def join(parts: Sequence["ScoredRows"]) -> "ScoredRows":
        fields = zip(*parts, strict=True)
        return ScoredRows._make(None if field[0] is None else np.concatenate(field) for field in fields)


@np.errstate(all="ignore")
def metric_intervals(
    family: Family, rows: ScoredRows, metrics: Mapping[str, Any], centred: bool
) -> dict[str, list[float]]:
    """The low and high end for each of `metrics` that has them. `rows` may be a sample of those behind `metrics`."""
    units = _Units(rows)
    if units.count < FEWEST_UNITS:
        return {}
    intervals = {}
    for name, influence in family.influences(rows.scores, rows.y, units.counted, centred):
        if (value := finite(metrics.get(name))) is not None:
            low, high = units.interval(influence)
            if math.isfinite(low + high):
                intervals[name] = [min(low, value), max(high, value)]
    return intervals


class _Units:
    def __init__(self, rows: ScoredRows) -> None:
        self._row_weights = rows.weights / rows.weights[rows.measured].mean()
        self.counted = self._row_weights * rows.measured
        self._unit = None if rows.groups is None else np.unique(rows.groups, return_inverse=True)[1]
        self._weights, self._total = self._sums(self._row_weights), float(self.counted.sum())
        self._measured = np.flatnonzero(self._sums(self.counted))
        self.count = len(self._measured)

    def interval(self, influence: Influence) -> tuple[float, float]:
        mean = float(self.counted @ influence.values) / self._total
        excess = self._sums(self._row_weights * (influence.values - mean))
        ends = []
        for side, unit in enumerate((excess.argmin(), excess.argmax())):
            extras = [(float(excess[unit]), float(self._weights[unit]))]
            extras += [(influence.extremes[side] - mean, 1.0)] if influence.extremes else []
            end = mean + self._shift(excess[self._measured], *(min, max)[side](extras), 2 * side - 1)
            ends.append(influence.finish(float(np.clip(end, *influence.bounds))))
        return ends[0], ends[1]

    def _shift(self, excess: Vector, extra: float, extra_weight: float, sign: int) -> float:
        """How far the end lies from the mean, by Wilson and Hilferty's quantile of a gamma with the same skewness."""
        if not (scale := max(float(excess.max()), -float(excess.min()), abs(extra))):
            return 0.0
        excess, extra = excess / scale, extra / scale
        squares = np.square(excess)
        variance = float(squares.sum()) + extra**2
        # (1 + step)^3 - 1 is written out, since the skewness that divides it may be 0.
        skewness = 2 * (float(squares @ excess) + extra**3) / variance**1.5
        slope = sign * t_critical(INTERVAL_LEVEL, self.count - 1) / 6 - skewness / 36
        step = skewness * slope
        quantile = 2 * slope * (3 + step * (3 + step))
        return scale * (extra + quantile * math.sqrt(variance)) / (self._total + extra_weight)

    def _sums(self, values: Vector) -> Vector:
        return values if self._unit is None else np.bincount(self._unit, values).astype(float, copy=False)
