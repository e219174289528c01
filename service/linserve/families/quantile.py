"""Quantile regression: the score is a quantile of the target, and the loss is the pinball loss.

That is quantile * (y - score) for a target above the score, and (1 - quantile) * (score - y) for one below.
"""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.common.robust import Robust


class Quantile(Robust, frozen=True, tag="quantile"):
    quantile: float = 0.5

    loss_metric = "pinball"
    baseline_name = "that quantile of the training rows"

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        excess = scores - y[:, None]
        gradient = np.where(excess > 0, 1 - self.quantile, -self.quantile)
        return (gradient * excess)[:, 0], gradient

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        return np.zeros(scores.shape)

    def best_constant(self, y: Vector, weights: Vector) -> Vector:
        return np.quantile(y, [self.quantile], method="inverted_cdf", weights=weights)
