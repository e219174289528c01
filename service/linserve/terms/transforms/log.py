"""log(x), the natural logarithm."""

import math

import numpy as np

from linserve.arrays import Vector
from linserve.expressions import Expression, log
from linserve.terms.transforms.transform import Factor


class Log(Factor, frozen=True, tag="log"):
    domain = "a number above 0"

    def accepts(self, x: float) -> bool:
        return not x <= 0

    def base(self, x: Vector) -> Vector:
        return np.log(x)

    def base_of_one(self, x: float) -> float:
        return math.log(x)

    def base_formula(self, x: Expression) -> Expression:
        return log(x)
