"""Poisson regression of counts: the mean is exp(score), and the loss is mean - y + y log(y / mean)."""

import math

import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.families.links import LOG
from linserve.families.regression import Regression


class Poisson(Regression, frozen=True, tag="poisson"):
    link = LOG
    domain = "a number that is 0 or more"

    def accepts(self, y: Vector) -> Mask:
        return y >= 0

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        gradient = np.exp(scores[:, 0]) - y
        loss = gradient + y * (np.log(y + (y == 0)) - scores[:, 0])
        return np.maximum(loss, 0, out=loss), gradient[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        mean: Matrix = np.exp(scores)
        return mean

    def recession(self, y: Vector) -> Vector:
        return np.where(y == 0, -1.0, 0.0)

    def log_likelihood(self, scores: Matrix, y: Vector) -> Vector | None:
        """As in R, there is none unless every count is whole."""
        counts, which = np.unique(y, return_inverse=True)
        if (counts % 1).any():
            return None
        log_factorials = np.array([math.lgamma(count + 1) for count in counts.tolist()])
        likelihood: Vector = y * scores[:, 0] - np.exp(scores[:, 0]) - log_factorials[which]
        return likelihood

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return np.asarray(random.poisson(np.exp(scores[:, 0])), float)
