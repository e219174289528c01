"""Least squares: the loss is (score - y)^2 / 2."""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.common.regression import Regression
from linserve.families.links import IDENTITY


class Gaussian(Regression, frozen=True, tag="gaussian"):
    link = IDENTITY
    is_quadratic = True
    has_dispersion = True
    max_curvature = 1.0

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        residual = scores - y[:, None]
        return np.square(residual[:, 0]) / 2, residual

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        return np.ones(scores.shape)

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return np.asarray(random.normal(scores[:, 0]))
