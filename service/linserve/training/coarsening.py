"""Coarsening: a figure that comes from one row is rounded, so that a card cannot give that row's target away."""

import numpy as np

from linserve.arrays import Vector

RATIO = 1.5
LOG_RATIO = np.log(RATIO)


@np.errstate(divide="ignore")
def coarsened(values: Vector, unit: float) -> Vector:
    """Each value, rounded to `unit` times a power of `RATIO`. With a mean as `unit`, it scales with the data."""
    rounded: Vector = unit * RATIO ** np.rint(np.log(values / unit) / LOG_RATIO)
    return rounded
