"""What the families that predict a number have in common."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.expressions import Expression
from linserve.families.metrics.regression import RegressionMetrics


class Regression(RegressionMetrics, frozen=True):
    def predict(self, scores: Matrix, labels: NDArray[Any], threshold: float | None) -> tuple[Vector, None]:
        return self.mean(scores).ravel(), None

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        return self.link.formula(scores)[0], []
