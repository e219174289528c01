"""Tests and intervals from estimates and their standard errors."""

import math
from statistics import NormalDist

import numpy as np
import scipy

from linserve.arrays import Matrix, Vector

# From here on, t becomes a normal deviate to 11 digits of its p-value, and SciPy need not be imported.
MANY_DEGREES = 100_000


@np.errstate(all="ignore")
def wald(estimates: Vector, errors: Vector, degrees_of_freedom: float, confidence: float) -> Matrix:
    """Rows of error, statistic, two-sided p-value, low and high. Infinite degrees of freedom give the normal test."""
    statistic = estimates / errors
    tail = (1 - confidence) / 2
    if degrees_of_freedom < MANY_DEGREES:
        p_value = 2 * scipy.special.stdtr(degrees_of_freedom, -np.abs(statistic))
        reach = -scipy.special.stdtrit(degrees_of_freedom, tail)
    else:
        z = np.abs(statistic) if math.isinf(degrees_of_freedom) else _as_normal(statistic, degrees_of_freedom)
        p_value = np.array(list(map(math.erfc, (z / math.sqrt(2)).tolist())))
        # The quantile's expansion in powers of 1 / degrees (Abramowitz and Stegun 26.7.5).
        q, step = -NormalDist().inv_cdf(tail), 1 / degrees_of_freedom
        reach = q * (1 + step * (q**2 + 1) / 4 + step**2 * (5 * q**4 + 16 * q**2 + 3) / 96)
    margin = reach * errors
    return np.array([errors, statistic, p_value, estimates - margin, estimates + margin])


def _as_normal(t: Vector, degrees: float) -> Vector:
    """The normal deviate that has the tail of |t|, by the leading terms of Hill's Algorithm 395 (1970)."""
    y = (degrees - 0.5) * np.log1p(t * t / degrees)
    return np.asarray(np.sqrt(y) * (1 + (y + 3) / (48 * (degrees - 0.5) ** 2)))
