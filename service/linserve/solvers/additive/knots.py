"""Where a curve's knots go, and which values are too far from the rest to be believed."""

import math
from typing import NamedTuple

import numpy as np

from linserve.arrays import Vector
from linserve.terms.transforms.curve import evenly_spaced

FEWEST_KNOTS, MOST_KNOTS = 8, 48
# An outlier is among the few most extreme rows, and beyond the range of the rest by this many times its width.
OUTLIER_DISTANCE = 10
# A tail is heavy once it is this many times a normal distribution's, and counts for at most so many times its length.
HEAVY_TAIL, MOST_HEAVINESS = 1.2, 16
# Fewer rows than this show less of an input's range, so their line reaches further, by up to this factor.
ROWS_FOR_A_RANGE, MOST_STRETCH = 300, 6


class Extrapolation(NamedTuple):
    """How far a straight line carries on beyond the data: a multiple of their range, plus one of that end's tail."""

    range: float
    tail: float = 0.0

    @np.errstate(over="ignore")
    def ends(self, values: Vector) -> tuple[float, float]:
        """Where the line stops below and above these sorted values. A tail is their outer tenth at one end.

        New values outrun a long tail, so it counts for more. A tail is long if the values are skewed its way, or if
        either tail is longer than a normal distribution's would be.
        """
        rows = len(values)
        low, lower, middle, upper, high = values[[0, rows // 10, rows // 2, -1 - rows // 10, -1]].tolist()
        margin = max(self.range * (high - low), math.ulp(low), math.ulp(high))
        tails, sides = np.array([lower - low, high - upper]), np.array([middle - low, high - middle])
        skews = sides / sides[::-1].clip(math.ulp(0))
        # The largest of n normal values is about sqrt(2 log n) - 0.5 deviations out, and a tenth lie beyond 1.28.
        normal_tail = (upper - lower) / 2.56 * max(math.sqrt(2 * math.log(rows)) - 1.78, 0.5)
        heaviness = (tails.max() / np.maximum(HEAVY_TAIL * normal_tail, math.ulp(0))) ** 3
        below, above = (self.tail * tails * np.maximum(skews, heaviness).clip(1, MOST_HEAVINESS)).tolist()
        return low - margin - below, high + margin + above


def straight_reach(rows: int) -> Extrapolation:
    """How far to extrapolate an effect that is straight over so many rows."""
    stretch = min(max(ROWS_FOR_A_RANGE / rows, 1), MOST_STRETCH)
    return Extrapolation(0.25 * stretch, 1.5 * stretch)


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
