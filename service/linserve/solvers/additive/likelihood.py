"""A family's loss on a standard scale, so that priors and tolerances mean the same for any target in any unit."""

import math
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.solvers.additive.observations import Observations

# Scores beyond this are as good as infinite, under a log or logit link.
LARGEST_START = 30.0


class Derivatives(NamedTuple):
    """The total loss, and each row's first and second derivative in each of its standard scores."""

    loss: float
    gradient: Matrix
    curvature: Matrix


class Likelihood(Struct, frozen=True):
    """`scores = start + offset + unit * standard scores`, and the loss is divided by `null_dispersion`.

    At standard scores of 0, a row's gradient then has a variance of 1, and its curvature a mean of 1.
    """

    family: Family
    start: Vector
    unit: float = 1.0
    null_dispersion: float = 1.0

    @staticmethod
    def of(family: Family, sample: Observations) -> "Likelihood":
        start = family.start(sample.shares @ family.observed(sample.y) / np.sum(sample.shares * np.exp(sample.offset)))
        start = np.nan_to_num(start, posinf=LARGEST_START, neginf=-LARGEST_START)
        _, gradient, curvature = Likelihood(family, start).derivatives(np.zeros((len(sample), len(start))), sample)
        dispersion = float(np.square(gradient).sum() / curvature.sum()) or 1.0
        return Likelihood(family, start, math.sqrt(dispersion / curvature.mean()), dispersion)

    def scores(self, standard: Matrix, rows: Observations) -> Matrix:
        scores: Matrix = self.start + np.reshape(rows.offset, (-1, 1)) + self.unit * standard
        return scores

    def derivatives(self, standard: Matrix, rows: Observations) -> Derivatives:
        """The loss and its derivatives at these standard scores.

        The curvature is the expected one, and with several classes only the diagonal of each row's Hessian.
        """
        scores, weights = self.scores(standard, rows), rows.weights / self.null_dispersion
        loss, gradient = self.family.loss_and_gradient(scores, rows.y)
        curvature = self.family.information(scores, rows.y)
        if self.family.outputs > 1:
            curvature = curvature * (1 - curvature)
        scaled = self.unit * weights[:, None]
        return Derivatives(float(weights @ loss), scaled * gradient, self.unit * scaled * curvature)
