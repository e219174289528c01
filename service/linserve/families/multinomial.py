"""Logistic regression of three or more classes: each has a score, and the loss is -log p(y) under their softmax."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Indices, Matrix, Vector
from linserve.expressions import Expression, case, greatest
from linserve.families.common.classification import Classification
from linserve.families.links import SOFTMAX, probabilities


class Multinomial(Classification, frozen=True, tag="multinomial"):
    classes: int = 3

    link = SOFTMAX
    max_curvature = 0.5

    @property
    def outputs(self) -> int:
        return self.classes

    def observed(self, y: Vector) -> Matrix:
        return np.eye(self.classes)[y.astype(np.intp)]

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        own = np.arange(len(y)), y.astype(np.intp)
        shifted = scores - scores.max(axis=1, keepdims=True)
        gradient = np.exp(shifted)
        sums = gradient.sum(axis=1)
        gradient /= sums[:, None]
        # Summing the other classes keeps 1 - p(y) accurate when it is tiny.
        gradient[own] = 0.0
        gradient[own] = -gradient.sum(axis=1)
        return np.log(sums) - shifted[own], gradient

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        return probabilities(scores)

    def chosen(self, scores: Matrix) -> Indices:
        chosen: Indices = scores.argmax(axis=1)
        return chosen

    def predict(self, scores: Matrix, labels: NDArray[Any], threshold: float | None) -> tuple[NDArray[Any], Matrix]:
        return labels[self.chosen(scores)], probabilities(scores)

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        top = greatest(scores).named("top score")
        chosen = case(*((score >= top, label) for score, label in zip(scores, labels, strict=True)))
        return chosen, self.link.formula(scores)

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return self.chosen(scores + random.gumbel(size=scores.shape)).astype(float)


def centred_over_classes(weights: Matrix) -> Matrix:
    """Adding the same to every class's score changes nothing."""
    return weights - weights.mean(axis=1, keepdims=True) if weights.shape[1] > 1 else weights
