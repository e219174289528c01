"""Deming regression: a line through points that have error in both x and y."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid
from linserve.solvers.design import Batch, Batches
from linserve.solvers.passes import MappedBatches, only_rows, total, weights_of

# A correlation this small is rounding, and its sign would decide which way a near-vertical line leans.
UNCORRELATED = 1e-14
# A row that leaves less than this share of a sum cannot be subtracted from it accurately.
DOMINANT = 1e-4


class DemingFit(Struct, frozen=True):
    """A fitted line. Its errors are the jackknife's, and None when leaving out some row leaves no line."""

    intercept: float
    slope: float
    intercept_error: float | None
    slope_error: float | None


class Moments(NamedTuple):
    """Weighted sums of squares and products about `mean`, with x and y each measured in its own `unit`."""

    weight: float
    mean: Vector
    unit: Vector
    xx: Any
    yy: Any
    xy: Any

    def slope(self, variance_ratio: float) -> Any:
        """The Deming slope, or NaN where the line is vertical or has no direction. The sums may be arrays."""
        root = np.sqrt(variance_ratio)
        stretch = self.unit[1] / self.unit[0] * root
        excess = (self.yy * stretch - self.xx / stretch) / 2
        reach = np.hypot(excess, self.xy) + np.abs(excess)
        with np.errstate(divide="ignore", invalid="ignore"):
            # Two forms of one root of a quadratic, each free of cancellation on its own side.
            slope = np.where(excess < 0, self.xy / reach, reach / self.xy) / root
        uncorrelated = np.square(self.xy) <= UNCORRELATED**2 * self.xx * self.yy
        return np.where(uncorrelated & (excess >= -UNCORRELATED * self.xx / stretch), np.nan, slope)


def fit_deming(batches: Batches, variance_ratio: float, shift: float) -> DemingFit:
    """The line for batches whose one column is x - shift. `variance_ratio` is Var(error in x) / Var(error in y)."""
    moments = _moments(batches)
    slope = float(moments.slope(variance_ratio))
    if not np.isfinite(slope):
        raise Invalid(
            "Deming regression has no slope here: the input and the target are uncorrelated, and the target varies "
            "at least as much as the input for its error. Lower variance_ratio, or use algorithm 'linear'.",
            "undefined_slope",
        )
    intercept = float(moments.mean[1] - slope * (moments.mean[0] + shift))
    return DemingFit(intercept, slope, *_jackknife(batches, moments, variance_ratio, shift))


def _points(batch: Batch) -> Matrix:
    return np.stack([batch.X.to_array()[:, 0], batch.y])


def _moments(batches: Batches) -> Moments:
    lows, highs = zip(*batches.map(_bounds), strict=True)
    low, high = np.min(lows, axis=0), np.max(highs, axis=0)
    unit = np.where(high > low, high - low, 1.0)
    weight, first, _ = total(batches, partial(_sums, low, unit))
    mean = low + first / weight * unit
    weight, first, second = total(batches, partial(_sums, mean, unit))
    second -= np.outer(first, first) / weight
    return Moments(weight, mean + first / weight * unit, unit, second[0, 0], second[1, 1], second[0, 1])


def _bounds(batch: Batch) -> tuple[Vector, Vector]:
    points = _points(batch)[:, weights_of(batch) > 0]
    return points.min(axis=1, initial=np.inf), points.max(axis=1, initial=-np.inf)


def _sums(centre: Vector, unit: Vector, batch: Batch) -> tuple[float, Vector, Matrix]:
    points, weights = (_points(batch) - centre[:, None]) / unit[:, None], weights_of(batch)
    return weights.sum(), points @ weights, (points * weights) @ points.T


def _jackknife(batches: Batches, moments: Moments, ratio: float, shift: float) -> tuple[float | None, float | None]:
    """Standard errors from the lines that each leave out one row."""
    count, first, second, dominant = total(batches, partial(_left_out, moments, ratio, shift))
    if count + len(dominant) < 3:
        return None, None
    for row in dominant:
        rest = _moments(MappedBatches(batches, partial(_without, row)))
        change = _change(moments, ratio, shift, (rest.mean - moments.mean) / moments.unit, rest.slope(ratio))
        count, first, second = count + 1, first + change, second + np.square(change)
    errors = np.sqrt(np.maximum(second - np.square(first) / count, 0) * (count - 1) / count)
    if not np.isfinite(errors).all():
        return None, None
    return float(errors[0] * moments.unit[1]), float(errors[1] * moments.unit[1] / moments.unit[0])


def _without(row: int, batch: Batch) -> Batch:
    return only_rows(batch, batch.row != row)


def _left_out(moments: Moments, ratio: float, shift: float, batch: Batch) -> tuple[int, Vector, Vector, list[int]]:
    """The count, sum and sum of squares of the rows' changes to the line, and the rows that need a fit of their own."""
    points, weights = (_points(batch) - moments.mean[:, None]) / moments.unit[:, None], weights_of(batch)
    share = weights / np.maximum(moments.weight - weights, DOMINANT * moments.weight)
    (x, y), downdate = points, share * moments.weight
    rest = moments._replace(
        xx=moments.xx - downdate * x * x, yy=moments.yy - downdate * y * y, xy=moments.xy - downdate * x * y
    )
    dominant = (rest.xx < DOMINANT * moments.xx) | (rest.yy < DOMINANT * moments.yy) | (share > 1 / DOMINANT - 1)
    changes = _change(moments, ratio, shift, -share * points, rest.slope(ratio)).compress(~dominant, axis=1)
    return changes.shape[1], changes.sum(axis=1), np.square(changes).sum(axis=1), batch.row[dominant].tolist()


def _change(moments: Moments, ratio: float, shift: float, moved: Matrix, slope: Any) -> Matrix:
    """How intercept and slope differ, in the cloud's units, for a line of this slope through the moved mean."""
    run = moments.unit[0] / moments.unit[1]
    turn = (slope - moments.slope(ratio)) * run
    return np.stack([moved[1] - slope * run * moved[0] - turn * (moments.mean[0] + shift) / moments.unit[0], turn])
