"""The names of the array types that every layer uses."""

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Vector = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def all_finite(values: NDArray[np.float64]) -> bool:
    """On a small array, counting takes a fraction of the time that `all` does."""
    return bool(np.count_nonzero(np.isfinite(values)) == values.size)
