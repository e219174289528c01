"""Huber regression: the loss is (score - y)^2 / 2 up to a residual of `cutoff`, and goes on from there in a line."""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.common.robust import Robust

BISECTIONS = 40


class Huber(Robust, frozen=True, tag="huber"):
    """A fit sets `cutoff` to 1.345 times the scale of its residuals."""

    cutoff: float = 1.0

    baseline_name = "the training rows' typical value"

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        excess = scores - y[:, None]
        gradient = excess.clip(-self.cutoff, self.cutoff)
        return (gradient * (excess - gradient / 2))[:, 0], gradient

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        return (np.abs(scores - y[:, None]) <= self.cutoff).astype(float)

    def best_constant(self, y: Vector, weights: Vector) -> Vector:
        """The loss's slope is 0 within one cutoff of the median, and bisection finds where."""
        best, step = np.quantile(y, 0.5, method="inverted_cdf", weights=weights), self.cutoff / 2
        for _ in range(BISECTIONS):
            best, step = best + step * np.sign(weights @ (y - best).clip(-self.cutoff, self.cutoff)), step / 2
        return np.array([best])
