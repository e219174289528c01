"""A number whose inputs multiply: the mean is exp(score), and the loss is (mean - y)^2 / 2.

No algorithm has this family. A linear model with curves takes it where it predicts better, and since its loss is still
the squared error, its metrics compare with those of any other linear model.
"""

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.links import LOG
from linserve.families.regression import Regression


class GaussianLogLink(Regression, frozen=True, tag="gaussian_log_link"):
    link = LOG
    has_dispersion = True

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        mean = np.exp(scores)
        residual = mean - y[:, None]
        return np.square(residual[:, 0]) / 2, residual * mean
