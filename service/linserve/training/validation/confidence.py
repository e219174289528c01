"""Confidence intervals for metrics, from the rows that they were measured on.

A metric is a weighted mean over units, which are rows or groups of rows. Errors have long tails, and a sample that
lacks the rare large ones has both too low a mean and too low a variance, so a normal or bootstrap interval is too
short just when it matters. Each end is therefore a quantile of the Bayesian bootstrap of the units plus one more: the
most extreme that is known. That is Gaffke's bound, which for a proportion is Clopper and Pearson's. The quantile comes
from three moments, so nothing is resampled.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.families import Family
from linserve.families.metrics.influence import Influence
from linserve.model.metric_names import INTERVAL_LEVEL, finite
from linserve.model.scoring.student import t_critical
from linserve.training.coarsening import coarsened

FEWEST_UNITS = 3
# Errors that are near in time are alike, so rows in time order count as this many periods.
PERIODS = 20
# A card keeps the errors that one training row in so many reaches.
ONE_IN = (100, 300, 1000, 3000)


class ScoredRows(NamedTuple):
    """Rows that are not `measured` are training rows. They add nothing to a metric, but show how large errors get."""

    scores: Matrix
    y: Vector
    weights: Vector
    measured: Mask
    groups: NDArray[Any] | None = None
    times: Vector | None = None

    def where(self, kept: Mask) -> "ScoredRows":
        return ScoredRows._make(None if field is None else field[kept] for field in self)

    @staticmethod
    def join(parts: Sequence["ScoredRows"]) -> "ScoredRows":
        if len(parts) == 1:
            return parts[0]
        fields = zip(*parts, strict=True)
        return ScoredRows._make(None if field[0] is None else np.concatenate(field) for field in fields)


@np.errstate(all="ignore")
def large_errors(family: Family, scores: Matrix, y: Vector) -> list[float] | None:
    """A regression's absolute error at each of `ONE_IN`, as far as these rows show it, and coarsened."""
    if family.has_classes:
        return None
    errors = np.abs(family.mean(scores)[:, 0] - y)
    errors.sort()
    large, mean = errors.take([-1 - len(y) // rows for rows in ONE_IN]), float(np.add.reduce(errors)) / len(y) or 1.0
    return coarsened(large, mean).tolist() if math.isfinite(mean) else None


def with_large_error(family: Family, rows: ScoredRows, errors: Sequence[float]) -> ScoredRows:
    """The rows, and a made-up training row whose error is the largest that four times as many rows would show."""
    error = errors[min(bisect_left(ONE_IN, 4 * len(rows.y)), len(errors) - 1)]
    scores = np.median(rows.scores, axis=0, keepdims=True)
    group = None if rows.groups is None else np.array([np.inf])
    y, weight = family.mean(scores)[:, 0] + error, rows.weights.mean(keepdims=True)
    return ScoredRows.join([rows, ScoredRows(scores, y, weight, np.array([False]), group)])


@np.errstate(all="ignore")
def metric_intervals(
    family: Family, rows: ScoredRows, metrics: Mapping[str, Any], centred: bool
) -> dict[str, list[float]]:
    """The low and high end for each of `metrics` that has them. `rows` may be a sample of those behind `metrics`."""
    units = Units(rows)
    if units.count < FEWEST_UNITS:
        return {}
    intervals = {}
    for name, influence in family.influences(rows.scores, rows.y, units.counted, centred):
        if (value := finite(metrics.get(name))) is not None:
            low, high = units.interval(influence)
            if math.isfinite(low + high):
                intervals[name] = [min(low, value), max(high, value)]
    return intervals


class Units:
    """The rows, groups or periods that count as independent."""

    def __init__(self, rows: ScoredRows) -> None:
        self._row_weights = rows.weights * (np.count_nonzero(rows.measured) / (rows.weights @ rows.measured))
        self.counted = self._row_weights * rows.measured
        self._unit = _unit_of(rows)
        self._weights, self._total = self._sums(self._row_weights), float(self.counted.sum())
        self._is_measured = self._sums(self.counted) > 0
        self.count = int(np.count_nonzero(self._is_measured))
        self._are_plain_rows = self._unit is None and bool((self.counted == 1).all())

    def interval(self, influence: Influence) -> tuple[float, float]:
        mean = float(self.counted @ influence.values) / self._total
        excess = influence.values - mean
        if not self._are_plain_rows:
            excess = self._sums(excess * self._row_weights)
        least, most = ((excess.item(at), self._weights.item(at)) for at in (excess.argmin(), excess.argmax()))
        if influence.extremes:
            least, most = min(least, (influence.extremes[0] - mean, 1)), max(most, (influence.extremes[1] - mean, 1))
        # Cubes of the excesses themselves could overflow.
        scale = max(most[0], -least[0]) or 1.0
        excess /= scale
        if not self._are_plain_rows:
            excess *= self._is_measured
        squares, cubes = float(excess @ excess), float(np.einsum("i,i,i", excess, excess, excess))
        t, (floor, ceiling), ends = t_critical(INTERVAL_LEVEL, self.count - 1), influence.bounds, []
        for (extra, weight), z in (least, -t), (most, t):
            spread = _quantile(z, squares + (extra / scale) ** 2, 2 * (cubes + (extra / scale) ** 3))
            end = mean + (extra + scale * spread) / (self._total + weight)
            ends.append(influence.finish(min(max(end, floor), ceiling)))
        return ends[0], ends[1]

    def _sums(self, values: Vector) -> Vector:
        return values if self._unit is None else np.bincount(self._unit, values).astype(float, copy=False)


def _quantile(z: float, variance: float, third_moment: float) -> float:
    """The quantile that matches the normal's z, of a gamma with a mean of 0 and these moments (Wilson and Hilferty)."""
    if not (cube := variance * math.sqrt(variance)):
        return 0.0
    skewness = third_moment / cube
    slope = z / 6 - skewness / 36
    step = skewness * slope
    # This is 2 / skewness * ((1 + step)^3 - 1), written so that the skewness may be 0.
    return 2 * slope * (3 + step * (3 + step)) * math.sqrt(variance)


def _unit_of(rows: ScoredRows) -> Indices | None:
    """Each row's group or else its period, numbered from 0. None when each row is a unit."""
    groups = rows.groups
    if groups is None and rows.times is not None:
        groups = np.empty(len(rows.y), np.intp)
        # Counted back from the latest row, with the measured rows in periods of their own.
        order, measured = np.lexsort((rows.times, rows.measured))[::-1], int(rows.measured.sum())
        groups[order] = np.arange(len(order)) * PERIODS // measured
    return None if groups is None else np.unique(groups, return_inverse=True)[1]
