"""What the families that predict a number have in common."""

from typing import Any

from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.families.regression_metrics import RegressionMetrics


class Regression(RegressionMetrics, frozen=True):
    def predict(self, scores: Matrix, labels: NDArray[Any], threshold: float | None) -> tuple[Vector, None]:
        return self.mean(scores).ravel(), None
