"""Tests and intervals from estimates and their standard errors."""

import math

import numpy as np
import scipy

from linserve.arrays import Matrix, Vector


@np.errstate(all="ignore")
def wald(estimates: Vector, errors: Vector, degrees_of_freedom: float, confidence: float) -> Matrix:
    """Rows of error, statistic, two-sided p-value, low and high. Infinite degrees of freedom give the normal test."""
    statistic = estimates / errors
    tail = (1 - confidence) / 2
    if math.isinf(degrees_of_freedom):
        p_value, reach = 2 * scipy.special.ndtr(-np.abs(statistic)), -scipy.special.ndtri(tail)
    else:
        p_value = 2 * scipy.special.stdtr(degrees_of_freedom, -np.abs(statistic))
        reach = -scipy.special.stdtrit(degrees_of_freedom, tail)
    margin = reach * errors
    return np.array([errors, statistic, p_value, estimates - margin, estimates + margin])
