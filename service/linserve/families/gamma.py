"""Gamma regression of positive amounts, whose spread is proportional to their mean.

The mean is exp(score), and the loss is y / mean - 1 - log(y / mean).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.families.common.regression import ErrorTotals, Regression
from linserve.families.common.stirling import remainder
from linserve.families.links import LOG


class Gamma(Regression, frozen=True, tag="gamma"):
    link = LOG
    domain = "a number above 0 (algorithm tweedie also takes 0)"
    has_dispersion = True
    is_canonical = False
    can_separate = False

    def accepts(self, y: Vector) -> Mask:
        return y > 0

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        log_ratio = np.log(y) - scores[:, 0]
        excess = np.expm1(log_ratio)
        return excess - log_ratio, -excess[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        ratio: Matrix = y[:, None] * np.exp(-scores)
        return ratio

    def information(self, scores: Matrix, y: Vector) -> Matrix:
        return np.ones(scores.shape)

    def log_likelihood(self, scores: Matrix, y: Vector) -> Vector:
        """Each row's log likelihood at a shape of 1. `training_metrics` moves it to the fitted shape."""
        likelihood: Vector = -y * np.exp(-scores[:, 0]) - scores[:, 0]
        return likelihood

    def training_metrics(self, blocks: Sequence[ErrorTotals], parameters: int | None) -> dict[str, Any]:
        """As in R, the AIC takes the shape to be the total weight over the deviance, and counts it as a parameter."""
        metrics = super().training_metrics(blocks, parameters)
        weight, deviance = sum(block.weight for block in blocks), metrics["deviance"]
        if metrics["aic"] is None or not deviance:
            return metrics | {"aic": None}
        gain = deviance / 2 + weight * (0.5 - remainder(np.array([weight / deviance])).item())
        return metrics | {"aic": metrics["aic"] + 2 - 2 * gain}

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return np.asarray(random.gamma(4, np.exp(scores[:, 0]) / 4))
