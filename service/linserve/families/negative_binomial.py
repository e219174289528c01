"""Negative binomial regression, as in MASS's glm.nb: counts whose variance is mean + mean^2 / theta.

The mean is exp(score), and the loss is y log(y / mean) - (y + theta) log((y + theta) / (mean + theta)).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.common.non_negative import NonNegative
from linserve.families.common.regression import ErrorTotals
from linserve.families.common.stirling import remainder, remainder_and_derivatives
from linserve.families.family import Family
from linserve.families.poisson import saturated_likelihood


class NegativeBinomial(NonNegative, frozen=True, tag="negative_binomial"):
    theta: float = 1.0

    is_canonical = False
    infinite_shape = "varies no more than Poisson counts do, so theta has no finite estimate. Use algorithm poisson."

    @property
    def shape(self) -> float:
        return self.theta

    def with_shape(self, shape: float) -> Family:
        return NegativeBinomial(float(shape))

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        theta, mean = self.theta, np.exp(scores[:, 0])
        error, own, fitted = y - mean, y + theta, mean + theta
        # Regrouped so that neither a large count nor a large theta cancels.
        by_count = _log_ratio(theta * error, np.minimum(y * fitted, mean * own) + (y == 0))
        loss = y * by_count - theta * _log_ratio(error, np.minimum(own, fitted))
        return np.maximum(loss, 0, out=loss), (-theta * error / fitted)[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        mean = np.exp(scores)
        observed: Matrix = self.theta * (mean / (mean + self.theta)) * ((y[:, None] + self.theta) / (mean + self.theta))
        return observed

    def information(self, scores: Matrix, y: Vector) -> Matrix:
        expected: Matrix = self.theta / (1 + self.theta * np.exp(-scores))
        return expected

    def shape_derivatives(self, scores: Matrix, y: Vector) -> Matrix:
        theta, mean = self.theta, np.exp(scores[:, 0])
        _, first, second = remainder_and_derivatives(y + theta) - remainder_and_derivatives(np.array([theta]))
        relative = (y - mean) / (mean + theta)
        first += _log_ratio(y - mean, np.minimum(y, mean) + theta) - relative
        second += np.square(relative) / (y + theta)
        return np.array([theta * first, theta * (first + theta * second)])

    def log_likelihood(self, scores: Matrix, y: Vector) -> Vector:
        widening = remainder(y + self.theta) - remainder(np.array([self.theta]))
        return saturated_likelihood(y) + widening - self.loss(scores, y)

    def training_metrics(self, blocks: Sequence[ErrorTotals], parameters: int | None) -> dict[str, Any]:
        """The AIC counts theta as a parameter."""
        return super().training_metrics(blocks, None if parameters is None else parameters + 1) | {"theta": self.theta}

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return np.asarray(random.poisson(random.gamma(self.theta, np.exp(scores[:, 0]) / self.theta)), float)


def _log_ratio(difference: Vector, lesser: Vector) -> Vector:
    """log(a / b) from a - b and min(a, b), which is accurate whether they are close or far apart."""
    logarithm: Vector = np.copysign(np.log1p(np.abs(difference) / lesser), difference)
    return logarithm
