"""Split-conformal prediction intervals, for the regressions that have no exact ones. They need numpy only.

A row's *conformity score* is its residual over the typical size of the residuals on that side of similar predictions.
An interval holds the targets whose conformity scores lie between two quantiles of those of the calibration rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families import Family

MOST_KNOTS, ROWS_PER_KNOT = 12, 40
# A knot's size on one side leans on its size over both sides, as if that were measured on this many more rows.
PRIOR_ROWS = 10
MOST_QUANTILES = 200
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
    knots, sizes = _sizes(*fitted)
    scores, residuals = unseen
    below, above = (np.interp(scores, knots, side) for side in sizes)
    return ConformalIntervals(knots, sizes, *_quantiles(np.sort(residuals / np.where(residuals > 0, above, below))))


def _sizes(scores: Vector, residuals: Vector) -> tuple[Vector, Matrix]:
    """Rows are binned by score, with equal scores together, and each bin has a knot at its mean score."""
    ordered, bins = np.sort(scores), min(MOST_KNOTS, max(len(scores) // ROWS_PER_KNOT, 1))
    edges = np.unique(ordered[np.arange(bins) * len(scores) // bins])
    bin_of = edges.searchsorted(scores, "right") - 1
    rows, sizes = np.bincount(bin_of), np.abs(residuals)
    # One wild row must not set its bin's size.
    sizes = np.minimum(sizes, np.sort(sizes)[-1 - len(sizes) // 100])
    knots, mean = np.bincount(bin_of, scores) / rows, sizes.mean()
    if not mean:
        return knots, np.ones((2, len(knots)))
    overall = (np.bincount(bin_of, sizes) + mean) / (rows + 1)
    by_side = []
    for side in (residuals <= 0, residuals > 0):
        prior = overall * (sizes @ side / mean + 1) / (side.sum() + 1)
        by_side.append(
            (np.bincount(bin_of, sizes * side) + PRIOR_ROWS * prior) / (np.bincount(bin_of, side) + PRIOR_ROWS)
        )
    return knots, np.array(by_side)


def _quantiles(ordered: Vector) -> tuple[Vector, Vector]:
    """A new score falls below the kth of n with probability k / (n + 1). The ranks that are kept crowd at the ends.

    Past the first and the last, each tail is taken to be exponential, with the mean excess of its outermost scores.
    """
    count = len(ordered)
    spaced = (count + 1) / (1 + np.exp(np.linspace(-1, 1, MOST_QUANTILES) * math.log(count)))
    ranks = np.unique(spaced.round().astype(np.intp))
    logits, quantiles = np.log(ranks / (count + 1 - ranks)), ordered[ranks - 1]
    tail, beyond = max(int(count**0.5), 1), FARTHEST_LOGIT - logits[-1]
    lowest = ordered[0] - beyond * (ordered[tail] - ordered[:tail].mean())
    highest = ordered[-1] + beyond * (ordered[-tail:].mean() - ordered[-tail - 1])
    return np.concatenate([[-FARTHEST_LOGIT], logits, [FARTHEST_LOGIT]]), np.concatenate(
        [[lowest], quantiles, [highest]]
    )
