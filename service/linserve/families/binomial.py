"""Logistic regression of two classes: the one score is the log-odds of the second, and the loss is -log p(y)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.expressions import Expression, case
from linserve.families.common.classification import Classification
from linserve.families.family import Cut, Family
from linserve.families.links import LOGIT, probabilities
from linserve.families.multinomial import Multinomial
from linserve.families.proportion import Proportion


class Binomial(Classification, frozen=True, tag="binomial"):
    """`threshold` is stored with the model. It, and one that a request gives, is a probability of `threshold_class`."""

    threshold: float | None = None
    threshold_class: int = 1

    link = LOGIT
    max_curvature = 0.25

    @classmethod
    def build(cls, options: Mapping[str, Any], classes: int) -> Family:
        """A classifier for so many classes. A target with no classes holds proportions."""
        return classifier_of(classes) if classes else Proportion()

    @property
    def cut(self) -> Cut:
        return Cut(self.threshold_class, self.threshold)

    def with_positive(self, index: int) -> Family:
        """The family with this positive class. A stored threshold is turned, so that predictions do not change."""
        is_turned = self.threshold is not None and index != self.threshold_class
        threshold = 1 - (self.threshold or 0) if is_turned else self.threshold
        return replace(self, positive=index, threshold_class=index, threshold=threshold)

    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        sign = 1.0 - 2.0 * y
        against = sign * scores[:, 0]
        excess = np.maximum(against, 0.0)
        loss = np.log1p(np.exp(-np.abs(against)))
        loss += excess
        against -= loss
        return loss, (sign * np.exp(against))[:, None]

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        odds: Matrix = np.exp(-np.abs(scores))
        odds /= np.square(1.0 + odds)
        return odds

    def recession(self, y: Vector) -> Vector:
        return 2.0 * y - 1.0

    def chosen(self, scores: Matrix) -> Indices:
        if self.threshold is None:
            return (scores[:, 0] > 0).astype(np.intp)
        return self._is_second(probabilities(scores), self.threshold).astype(np.intp)

    def predict(self, scores: Matrix, labels: NDArray[Any], threshold: float | None) -> tuple[NDArray[Any], Matrix]:
        threshold = self.threshold if threshold is None else threshold
        if len(scores) == 1:
            # The steps of `probabilities` in plain floats, since numpy's calls cost more than the rest of a request.
            score = scores.item()
            against, towards = np.exp((score, -score)).tolist()
            first, second = 1 / (against + 1), 1 / (towards + 1)
            if threshold is None:
                chosen = int(score > 0)
            else:
                chosen = int(second > threshold if self.threshold_class else first <= threshold)
            return labels[chosen : chosen + 1].copy(), np.array((first, second), ndmin=2)
        both = probabilities(scores)
        is_second = scores.ravel() > 0 if threshold is None else self._is_second(both, threshold)
        return labels.take(is_second), np.ascontiguousarray(both)

    def _is_second(self, both: Matrix, threshold: float) -> Mask:
        return both[:, 1] > threshold if self.threshold_class else both[:, 0] <= threshold

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        both = [self.link.formula([score])[0] for score in (-scores[0], scores[0])]
        if self.threshold is None:
            positive, measure, cut = 1, scores[0], 0.0
        else:
            positive, cut = self.threshold_class, self.threshold
            measure = both[positive] = both[positive].named("probability")
        return case((measure > cut, labels[positive]), (measure <= cut, labels[1 - positive])), both

    def simulate(self, scores: Matrix, random: np.random.Generator) -> Vector:
        return (random.logistic(scores[:, 0], size=len(scores)) > 0).astype(float)


def classifier_of(classes: int) -> Family:
    return Multinomial(classes) if classes > 2 else Binomial()
