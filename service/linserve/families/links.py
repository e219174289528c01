"""Link functions, which relate the mean of the target to a model's linear score."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix

SIGNS = np.array([[1.0], [-1.0]])


class Link(NamedTuple):
    """`score` and `mean` are the link and its inverse, on arrays whose last axis has an entry per output.

    `score_name` says what a score is, with places for the target and classes. `multiplies` is what exp(coefficient)
    multiplies, and None where coefficients add to the prediction itself.
    """

    name: str
    score: Callable[[Matrix], Matrix]
    mean: Callable[[Matrix], Matrix]
    score_name: str
    multiplies: str | None = None
    # The means whose scores are finite.
    bounds: tuple[float, float] = (-np.inf, np.inf)
    # Whether a finite score can have an infinite mean.
    can_overflow: bool = False

    @property
    def scale(self) -> str:
        """`score_name` without a class, as an axis or a heading needs it."""
        return "log-odds" if "{label}" in self.score_name else self.score_name


@np.errstate(over="ignore")
def probabilities(scores: Matrix) -> Matrix:
    """(rows, classes) from one log-odds a row or one score a class. Each is accurate however small it is."""
    if scores.shape[1] == 1:
        # Each class has its own formula, because 1 - p loses a small probability's digits.
        both: Matrix = 1 / (1 + np.exp(SIGNS * scores.T))
        return both.T
    odds: Matrix = np.exp(scores - np.maximum.reduce(scores, axis=1, keepdims=True))
    odds /= np.add.reduce(odds, axis=1, keepdims=True)
    return odds


@np.errstate(over="ignore")
def _sigmoid(scores: Matrix) -> Matrix:
    mean: Matrix = 1 / (1 + np.exp(-scores))
    return mean


IDENTITY = Link("identity", np.asarray, np.asarray, "{target}")
LOG = Link("log", np.log, np.exp, "log({target})", "predicted {target}", (1e-300, np.inf), can_overflow=True)
LOGIT = Link(
    "logit",
    lambda mean: np.log(mean / (1 - mean)),
    _sigmoid,
    "log-odds that {target} is {label}",
    "odds that {target} is {label}",
    (1e-15, 1 - 1e-15),
)
SOFTMAX = Link(
    "softmax",
    lambda mean: np.log(mean / mean[..., :1]),
    probabilities,
    "score of {label}",
    "odds of {label} against {reference}",
    (1e-15, 1 - 1e-15),
)
