"""The function s(x) = log Gamma(x) - x log x + x, and its first two derivatives.

Likelihoods are differences of log-gamma functions whose leading terms cancel. Written in s, they keep their digits when
a count or a shape is in the billions.
"""

import math

import numpy as np

from linserve.arrays import Matrix, Vector

# From here Stirling's series is exact to rounding. Gamma(x + 1) = x Gamma(x) takes smaller values there.
LARGE = 20


def remainder(x: Vector) -> Vector:
    """s(x), for x above 0."""
    value: Vector = remainder_and_derivatives(x, 1)[0]
    return value


def remainder_and_derivatives(x: Vector, rows: int = 3) -> Matrix:
    """The first `rows` of s, s' and s''. Counts repeat, so each distinct value is worked out once."""
    distinct = np.unique(x)
    small = distinct[distinct < LARGE]
    z = np.concatenate([small + LARGE, distinct[len(small) :]])
    u = np.square(1 / z)
    found = np.array(
        [
            np.log(2 * math.pi / z) / 2 + (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / z,
            -0.5 / z - u * (1 / 12 - u * (1 / 120 - u * (1 / 252 - u / 240))),
            u / 2 + u * (1 / 6 - u * (1 / 30 - u * (1 / 42 - u / 30))) / z,
        ]
    )
    moved, raised = found[:, : len(small)], small + LARGE
    moved += [raised * np.log(raised) - small * np.log(small) - LARGE, np.log(raised / small), 1 / raised - 1 / small]
    steps = small + np.arange(LARGE)[:, None]
    moved -= np.sum([np.log(steps), 1 / steps, -np.square(1 / steps)], axis=1)
    return found[:rows].take(distinct.searchsorted(x), axis=1)
