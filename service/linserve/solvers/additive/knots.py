"""Where a curve's knots go, and which values are too far from the rest to be believed."""

import math

import numpy as np

from linserve.arrays import Vector

FEWEST_KNOTS, MOST_KNOTS = 8, 48
# An outlier is among the few most extreme rows, and beyond the range of the rest by this many times its width.
OUTLIER_DISTANCE = 10


def fences(values: Vector, share: float) -> tuple[float, float]:
    """The limits beyond which sorted `values` are outliers. Each end has at most that `share` of them, or two."""
    few = min(max(2, int(share * len(values))), (len(values) - 1) // 10)
    low, high = float(values[few]), float(values[-1 - few])
    reach = OUTLIER_DISTANCE * (high - low) or math.inf
    return low - reach, high + reach


def quantile_knots(values: Vector) -> Vector:
    """Knots at quantiles of sorted `values`, more of them with more rows. Few distinct values get one each."""
    count = int(np.clip(0.8 * math.sqrt(len(values)), FEWEST_KNOTS, MOST_KNOTS))
    knots = np.unique(values)
    if len(knots) <= count:
        return knots
    # A common value takes up many quantiles, so finer ones are needed to give the other values their knots.
    for fineness in (1, 1.5, 2, 3, 5, 8):
        knots = np.unique(evenly_spaced(values, int(fineness * count)))
        if len(knots) >= 0.75 * count:
            break
    return knots


def evenly_spaced(values: Vector, count: int) -> Vector:
    """At most `count` of the values, with the first and the last among them."""
    return values[np.unique(np.linspace(0, len(values) - 1, count).round().astype(np.intp))]
