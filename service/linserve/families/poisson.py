"""Poisson regression of counts: the mean is exp(score), and the loss is mean - y + y log(y / mean)."""

import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.families.common.regression import Regression
from linserve.families.common.stirling import remainder
from linserve.families.links import LOG


class NonNegative(Regression, frozen=True):
    """What the families with a log link and a target that may be 0 have in common."""

    link = LOG
    domain = "a number that is 0 or more"

    def accepts(self, y: Vector) -> Mask:
        return y >= 0

    def recession(self, y: Vector) -> Vector:
        return np.where(y == 0, -1.0, 0.0)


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
