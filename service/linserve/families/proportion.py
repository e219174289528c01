"""Logistic regression of a share of successes, as R's glm fits it when the weights count the trials.

The score is the log-odds of the mean p, and the loss is y log(y / p) + (1 - y) log((1 - y) / (1 - p)).
"""

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Mask, Matrix, Vector
from linserve.families.common.regression import Regression
from linserve.families.family import Totals
from linserve.families.links import LOGIT
from linserve.families.poisson import saturated_likelihood


class Proportion(Regression, frozen=True, tag="proportion"):
    link = LOGIT._replace(score_name="log-odds of {target}", multiplies="odds of {target}")
    domain = "a number from 0 to 1"
    separation = "The rows whose target is 0 or 1 are separated from the rest by"
    overdispersion_remedy = "Set std_errors to hc1."

    def accepts(self, y: Vector) -> Mask:
        return (y >= 0) & (y <= 1)

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        # Measured from the nearer of 0 and 1, a probability keeps its digits.
        sign = np.where(scores[:, 0] > 0, -1.0, 1.0)
        score, share = sign * scores[:, 0], np.where(sign < 0, 1 - y, y)
        odds = np.exp(score)
        entropy = -y * np.log(y + (y == 0)) - (1 - y) * np.log1p((y == 1) - y)
        loss = np.log1p(odds) - share * score - entropy
        return np.maximum(loss, 0, out=loss), (sign * (odds / (1 + odds) - share))[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        variance: Matrix = 0.25 / np.square(np.cosh(scores / 2))
        return variance

    def recession(self, y: Vector) -> Vector:
        return np.where(y == 0, -1.0, y == 1)

    def totals(self, scores: Matrix, y: Vector, weights: Vector, baseline: Matrix, stride: int | None) -> Totals:
        """The likelihood is binomial. As in R, the counts of trials and of successes are rounded."""
        trials, successes = weights.round(), (weights * y).round()
        own, others, both = map(saturated_likelihood, (successes, trials - successes, trials))
        likelihood = (own + others - both).sum() - trials @ self.loss(scores, successes / np.maximum(trials, 1))
        return replace(super().totals(scores, y, weights, baseline, stride), log_likelihood=float(likelihood))

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return np.asarray(random.binomial(100, self.mean(scores)[:, 0]) / 100)
