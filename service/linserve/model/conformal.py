"""Split-conformal prediction intervals, for the regressions that have no exact ones. They need numpy only.

A row's *conformity score* is its residual over the typical size of the residuals on that side of similar predictions.
An interval holds the targets whose conformity scores lie between two quantiles of those of the calibration rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from linserve.arrays import Indices, Matrix, Vector
from linserve.families import Family

MOST_KNOTS, ROWS_PER_KNOT = 12, 40
# A knot's size on one side leans on its size over both sides, as if that were measured on this many more rows.
PRIOR_ROWS = 10
MOST_QUANTILES = 200
SPACING = np.linspace(1, -1, MOST_QUANTILES)
# Beyond the log-odds of any level that a float can hold.
FARTHEST_LOGIT = 40.0


@dataclass(frozen=True)
class ConformalIntervals:
    """`sizes` has a row for negative residuals and one for positive, with their mean size at each score in `knots`.

    `quantiles` are those of the conformity scores, at the probabilities whose log-odds are `logits`.
    """

    knots: Vector
    sizes: Matrix
    logits: Vector
    quantiles: Vector

    def at(self, family: Family, scores: Matrix, level: float) -> Matrix:
        """Each row's low and high end, with (1 - level) / 2 of new targets beyond each."""
        reach = math.log((1 + level) / (1 - level))
        residuals = np.empty((len(scores), 2))
        for end, quantile in enumerate(np.interp((-reach, reach), self.logits, self.quantiles).tolist()):
            residuals[:, end] = quantile * np.interp(scores[:, 0], self.knots, self.sizes[int(quantile > 0)])
        return targets_at(family, scores, residuals)


def residuals_of(family: Family, scores: Matrix, y: Vector) -> Vector:
    """On the link's scale; or as a share of the prediction, if a target may be 0 and have no place on that scale."""
    residuals: Vector = (
        y / family.mean(scores)[:, 0] - 1 if _is_relative(family) else family.link.score(y) - scores[:, 0]
    )
    return residuals


def targets_at(family: Family, scores: Matrix, residuals: Matrix) -> Matrix:
    """The inverse of `residuals_of`, for any number of residuals a row, kept within the family's range."""
    if not _is_relative(family):
        return family.link.mean(scores + residuals)
    targets: Matrix = np.clip(family.mean(scores) * (1 + residuals), 0.0, round(family.link.bounds[1], 9))
    return targets


def _is_relative(family: Family) -> bool:
    if family.link.bounds[0] < 0:
        return False
    accepted = family.accepts(np.zeros(1))
    return accepted is None or bool(accepted[0])


def calibrate(fitted: Matrix, unseen: Matrix) -> ConformalIntervals:
    """Each is a row of scores above a row of residuals. `fitted` rows give the sizes, and `unseen` the quantiles."""
    # In order of score, a bin is a run of rows, and interpolation needs no search.
    fitted, (scores, residuals) = (rows.take(rows[0].argsort(), axis=1) for rows in (fitted, unseen))
    knots, sizes = _sizes(*fitted)
    below, above = (np.interp(scores, knots, side) for side in sizes)
    return ConformalIntervals(knots, sizes, *_quantiles(np.sort(residuals / np.where(residuals > 0, above, below))))


def _sizes(scores: Vector, residuals: Vector) -> tuple[Vector, Matrix]:
    """The sorted `scores` are binned, with equal ones together, and each bin has a knot at its mean score."""
    count, sizes = len(scores), np.abs(residuals)
    bins = min(MOST_KNOTS, max(count // ROWS_PER_KNOT, 1))
    starts = _distinct(scores.searchsorted(scores[np.arange(bins) * count // bins]))
    # One wild row must not set its bin's size.
    sizes = np.minimum(sizes, np.sort(sizes)[-1 - count // 100])
    sides = np.array([residuals <= 0, residuals > 0], float)
    side_rows, side_sums, score_sums = (np.add.reduceat(each, starts, -1) for each in (sides, sides * sizes, scores))
    rows, mean = side_rows[0] + side_rows[1], sizes.sum() / count
    knots = score_sums / rows
    if not mean:
        return knots, np.ones((2, len(knots)))
    overall = (side_sums[0] + side_sums[1] + mean) / (rows + 1)
    prior = overall * ((side_sums.sum(axis=1) / mean + 1) / (side_rows.sum(axis=1) + 1))[:, None]
    return knots, (side_sums + PRIOR_ROWS * prior) / (side_rows + PRIOR_ROWS)


def _distinct(rising: Indices) -> Indices:
    return np.concatenate([rising[:1], rising[1:][rising[1:] > rising[:-1]]])


def _quantiles(ordered: Vector) -> tuple[Vector, Vector]:
    """A new score falls below the kth of n with probability k / (n + 1). The ranks that are kept crowd at the ends.

    Past the first and the last, each tail is taken to be exponential, with the mean excess of its outermost scores.
    """
    count = len(ordered)
    spaced = (count + 1) / (1 + np.exp(SPACING * math.log(count)))
    ranks = _distinct(spaced.round().astype(np.intp))
    logits, quantiles = np.log(ranks / (count + 1 - ranks)), ordered[ranks - 1]
    tail, beyond = max(int(count**0.5), 1), FARTHEST_LOGIT - logits[-1]
    lowest = ordered[0] - beyond * (ordered[tail] - ordered[:tail].sum() / tail)
    highest = ordered[-1] + beyond * (ordered[-tail:].sum() / tail - ordered[-tail - 1])
    return np.concatenate([[-FARTHEST_LOGIT], logits, [FARTHEST_LOGIT]]), np.concatenate(
        [[lowest], quantiles, [highest]]
    )
