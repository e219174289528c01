"""Poisson regression of counts: the mean is exp(score), and the loss is mean - y + y log(y / mean)."""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.common.non_negative import NonNegative
from linserve.families.common.stirling import remainder


class Poisson(NonNegative, frozen=True, tag="poisson"):
    overdispersion_remedy = "Use algorithm negative_binomial, or set std_errors to hc1."

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        gradient = np.exp(scores[:, 0]) - y
        loss = gradient + y * (np.log(y + (y == 0)) - scores[:, 0])
        return np.maximum(loss, 0, out=loss), gradient[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        mean: Matrix = np.exp(scores)
        return mean

    def log_likelihood(self, scores: Matrix, y: Vector) -> Vector | None:
        """As in R, there is none unless every count is whole."""
        return None if (y != np.floor(y)).any() else saturated_likelihood(y) - self.loss(scores, y)

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return np.asarray(random.poisson(np.exp(scores[:, 0])), float)


def saturated_likelihood(y: Vector) -> Vector:
    """The log probability of each count under a Poisson distribution whose mean it is."""
    counts = y + (y == 0)
    return np.where(y == 0, 0.0, -remainder(counts) - np.log(counts))
