"""A quick test of whether a model's residuals hold any pattern that curves or pairs could fit.

The rows are put in bins by each input and by each pair of inputs. Without a pattern, each bin's sum of residuals,
squared and divided by their sum of squares, is about chi-squared with one degree of freedom.
"""

from statistics import NormalDist

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.metrics.chi_squared import chi_squared_quantile

BINS_OF_ONE, BINS_OF_A_PAIR = 12, 4
# Missing a pattern costs more than searching in vain, so the test is lenient.
FALSE_ALARMS = 0.3


def shows_lack_of_fit(cells: Matrix, residuals: Matrix) -> bool:
    """Whether the residuals show a pattern. They have a column for each of the model's scores."""
    rows, inputs = cells.shape
    ranks = np.array([np.sort(column).searchsorted(column) for column in cells.T]).T
    fine, coarse = (np.eye(bins)[ranks * bins // rows].reshape(rows, -1) for bins in (BINS_OF_ONE, BINS_OF_A_PAIR))
    for residual in residuals.T:
        of_one = _chi_squared(residual @ fine, residual**2 @ fine).reshape(2, inputs, -1).sum(axis=2)
        weighted = coarse * residual[:, None]
        by_bin = _chi_squared(weighted.T @ coarse, weighted.T @ weighted)
        of_pairs = by_bin.reshape(2, inputs, BINS_OF_A_PAIR, inputs, BINS_OF_A_PAIR).sum(axis=(2, 4))
        # Many slight curves show only together.
        tests = (of_one, of_one.sum(axis=1, keepdims=True), of_pairs[:, *np.triu_indices(inputs)])
        if any(_any_is_significant(found, bins, FALSE_ALARMS / len(tests)) for found, bins in tests):
            return True
    return False


def _chi_squared(sums: Matrix, squares: Matrix) -> Matrix:
    """Each bin's statistic, above its degrees of freedom: 1, or 0 if it is empty."""
    return np.array([sums**2 / np.where(squares > 0, squares, 1), squares > 0])


def _any_is_significant(statistics: Vector, bins: Vector, level: float) -> bool:
    """Whether any test is significant after Bonferroni's correction. The fit has used up about two of its bins."""
    z = -NormalDist().inv_cdf(level / len(statistics))
    return bool((statistics > chi_squared_quantile(z, np.maximum(bins - 2, 1))).any())
