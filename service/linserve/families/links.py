"""Link functions, which relate the mean of the target to a model's linear score."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix
from linserve.expressions import Expression, exp, greatest, sigmoid, total

SIGNS = np.array([[1.0], [-1.0]])
# exp overflows a little beyond it.
LARGEST_EXPONENT = 709


class Link(NamedTuple):
    """A link function.

    `score` and `mean` are the link and its inverse, on arrays whose last axis has an entry per output.

    `formula` is `mean` for an export, with an expression per output.

    `score_name` says what a score is, with places for the target and classes. `multiplies` is what exp(coefficient)
    multiplies, and None where coefficients add to the prediction itself.
    """

    name: str
    score: Callable[[Matrix], Matrix]
    mean: Callable[[Matrix], Matrix]
    formula: Callable[[Sequence[Expression]], list[Expression]]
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


def _sigmoid(scores: Matrix) -> Matrix:
    if scores.size == 1 and (score := scores.item()) > -LARGEST_EXPONENT:
        # In plain floats, since numpy's calls on arrays cost a fifth of a one-row request.
        return np.array(1 / (1 + float(np.exp(-score))), ndmin=scores.ndim)
    with np.errstate(over="ignore"):
        mean: Matrix = 1 / (1 + np.exp(-scores))
    return mean


def _softmax_formula(scores: Sequence[Expression]) -> list[Expression]:
    top = greatest(scores).named("top score")
    odds = [exp(score - top).named(f"odds {number}") for number, score in enumerate(scores, 1)]
    whole = total(odds).named("total odds")
    return [each / whole for each in odds]


IDENTITY = Link("identity", np.asarray, np.asarray, list, "{target}")
LOG = Link(
    "log",
    np.log,
    np.exp,
    lambda scores: [exp(scores[0])],
    "log({target})",
    "predicted {target}",
    (1e-300, np.inf),
    can_overflow=True,
)
LOGIT = Link(
    "logit",
    lambda mean: np.log(mean / (1 - mean)),
    _sigmoid,
    lambda scores: [sigmoid(scores[0])],
    "log-odds that {target} is {label}",
    "odds that {target} is {label}",
    (1e-15, 1 - 1e-15),
)
SOFTMAX = Link(
    "softmax",
    lambda mean: np.log(mean / mean[..., :1]),
    probabilities,
    _softmax_formula,
    "score of {label}",
    "odds of {label} against {reference}",
    (1e-15, 1 - 1e-15),
)
