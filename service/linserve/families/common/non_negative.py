"""What the families with a log link and a target that may be 0 have in common."""

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.families.common.regression import Regression
from linserve.families.links import LOG


class NonNegative(Regression, frozen=True):
    link = LOG
    domain = "a number that is 0 or more"

    def accepts(self, y: Vector) -> Mask:
        return y >= 0

    def recession(self, y: Vector) -> Vector:
        return np.where(y == 0, -1.0, 0.0)
