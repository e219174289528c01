"""Whether a column's values look as if they were in other units than before."""

import math

import numpy as np

from linserve.arrays import Vector

# Just under the ratio of kilometres to miles, the nearest pair of common units.
LEAST_FACTOR = 1.5
# The two-sample Kolmogorov-Smirnov test's critical value at the 0.1% level.
KS_CRITICAL = 1.95


def is_rescaled(before: Vector, after: Vector) -> bool:
    """Whether the spread changed by `LEAST_FACTOR` or more, and the samples differ by more than chance."""
    before, after = _present(before), _present(after)
    spreads = sorted([_spread(before), _spread(after)])
    if not 0 < LEAST_FACTOR * spreads[0] <= spreads[1]:
        return False
    both = np.concatenate([before, after])
    first, second = (np.searchsorted(np.sort(values), both, "right") / len(values) for values in (before, after))
    return bool(np.abs(first - second).max() > KS_CRITICAL * math.sqrt(1 / len(before) + 1 / len(after)))


def converted(values: Vector, like: Vector) -> Vector:
    """`values` shifted and scaled to the mean and spread of `like`."""
    own, like = _present(values), _present(like)
    return np.asarray(like.mean() + (values - own.mean()) * _spread(like) / _spread(own))


def _present(values: Vector) -> Vector:
    return values[~np.isnan(values)]


def _spread(values: Vector) -> float:
    """The mean absolute deviation, which a long tail moves less than it moves the standard deviation."""
    return float(np.abs(values - values.mean()).mean()) if len(values) else 0.0
