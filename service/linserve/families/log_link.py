"""A number whose inputs multiply: the mean is exp(score), and the loss is (mean - y)^2 / 2.

No algorithm has this family. A linear model with curves takes it where it predicts better, and since its loss is still
the squared error, its metrics compare with those of any other linear model.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.expressions import Expression, case, exp
from linserve.families.common.regression import Regression
from linserve.families.links import LOG


class GaussianLogLink(Regression, frozen=True, tag="gaussian_log_link"):
    """Inputs that never went together could multiply to any size, so the mean stops at `ceiling`."""

    ceiling: float = sys.float_info.max

    link = LOG
    has_dispersion = True

    @property
    def highest_score(self) -> float:
        return math.log(self.ceiling)

    def mean(self, scores: Matrix) -> Matrix:
        return np.exp(np.minimum(scores, self.highest_score))

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        return case((scores[0] > self.highest_score, self.ceiling), otherwise=exp(scores[0])), []

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        mean = self.mean(scores)
        residual = mean - y[:, None]
        return np.square(residual[:, 0]) / 2, residual * mean
