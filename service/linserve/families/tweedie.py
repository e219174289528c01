"""Tweedie regression: the mean is exp(score), and the variance is proportional to mean^power.

Between the powers 1 (Poisson) and 2 (gamma), the target is the sum of a random count of amounts, and so may be 0.
With a = 2 - power and r = y / mean, the loss is mean^a ((r^a - 1) / a - (r - 1)) / (1 - power).
"""

import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.families.common.non_negative import NonNegative
from linserve.families.gamma import Gamma
from linserve.families.poisson import Poisson


class Tweedie(NonNegative, frozen=True, tag="tweedie"):
    power: float = 1.5

    domain = "a number above 0, or 0 itself if power is below 2"
    has_dispersion = True
    is_canonical = False

    def accepts(self, y: Vector) -> Mask:
        return y >= 0 if self.power < 2 else y > 0

    @np.errstate(divide="ignore")
    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        if self.power in (1, 2):
            return (Poisson() if self.power == 1 else Gamma()).loss_and_gradient(scores, y)
        a, log_ratio = 2 - self.power, np.log(y) - scores[:, 0]
        size, excess = np.exp(a * scores[:, 0]), np.expm1(log_ratio)
        loss = size * (np.expm1(a * log_ratio) / a - excess) / (1 - self.power)
        return np.maximum(loss, 0, out=loss), -(size * excess)[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        """Beyond a power of 2 the second derivative can be negative, so its expectation stands in: Fisher scoring."""
        expected = self.information(scores, y)
        if self.power > 2:
            return expected
        observed: Matrix = expected * (2 - self.power + (self.power - 1) * y[:, None] * np.exp(-scores))
        return observed

    def information(self, scores: Matrix, y: Vector) -> Matrix:
        expected: Matrix = np.exp((2 - self.power) * scores)
        return expected

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        """For a power between 1 and 2, at a dispersion of 1."""
        a, mean = 2 - self.power, np.exp(scores[:, 0])
        amounts = random.poisson(mean**a / a)
        return np.asarray(random.gamma(amounts * a / (1 - a), (1 - a) * mean ** (1 - a)))
