"""The model-based covariance, as R's summary gives it: the dispersion times the inverse of the information."""

import math

import numpy as np
from numpy.typing import NDArray

from linserve.training.problem import Fit, Problem


def classical(problem: Problem, fit: Fit) -> NDArray[np.float64]:
    """A square root of the covariance, shaped as `InverseHessian.root`."""
    assert fit.inverse_hessian is not None
    return fit.inverse_hessian.root * math.sqrt(fit.dispersion)
