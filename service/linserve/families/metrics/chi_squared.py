"""A quantile of the chi-squared distribution from numpy alone, so that its callers need not import SciPy."""

import numpy as np

from linserve.arrays import Indices, Vector


def chi_squared_quantile(z: float, freedom: Vector | Indices) -> Vector:
    """The value that is exceeded as often as a standard normal exceeds `z`, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    quantile: Vector = freedom * (1 - variance + z * np.sqrt(variance)) ** 3
    return quantile
