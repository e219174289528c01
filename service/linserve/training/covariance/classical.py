"""The model-based covariance, as R's summary gives it: the dispersion times the inverse of the information."""

import math

from linserve.training.covariance.estimator import Meat
from linserve.training.problem import Fit, Problem


def classical(problem: Problem, fit: Fit) -> Meat:
    return Meat(math.sqrt(fit.dispersion))
