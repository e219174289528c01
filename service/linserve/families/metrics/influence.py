"""A metric as a weighted mean of one value for each row, which is the form that its confidence interval needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Vector


class Influence(NamedTuple):
    """A metric, row by row. `values` are the rows' losses, or else the statistic plus each row's influence on it.

    The statistic lies within `bounds`, and `finish` is the rising function that makes it the metric. `extremes` are the
    least and the greatest value that any row could have, where those are known.
    """

    values: Vector
    bounds: tuple[float, float] = (0.0, np.inf)
    extremes: tuple[float, float] | None = None
    finish: Callable[[float], float] = float
