"""What the families that predict a number have in common: their predictions and their metrics."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.expressions import Expression
from linserve.families.family import Family, Totals
from linserve.families.metrics.influence import Influence


class ErrorTotals(Totals, frozen=True):
    """`squares` and `absolute` are sums of errors, and `variation` the target's squares about its `mean`."""

    squares: float
    absolute: float
    mean: float
    variation: float
    baseline_loss: float
    log_likelihood: float | None


class Regression(Family, frozen=True):
    # A name under which the mean loss is reported, beside `cost`.
    loss_metric: ClassVar[str | None] = None

    def predict(self, scores: Matrix, labels: NDArray[Any], threshold: float | None) -> tuple[Vector, None]:
        return self.mean(scores).ravel(), None

    def predict_formula(
        self, scores: Sequence[Expression], labels: Sequence[Expression]
    ) -> tuple[Expression, list[Expression]]:
        return self.link.formula(scores)[0], []

    def log_likelihood(self, scores: Matrix, y: Vector) -> Vector | None:
        """Each row's log likelihood, or None where it is not defined."""
        return None

    @property
    def _loss_names(self) -> tuple[str, ...]:
        return ("cost",) if self.loss_metric is None else (self.loss_metric, "cost")

    def totals(self, scores: Matrix, y: Vector, weights: Vector, baseline: Matrix, stride: int | None) -> Totals:
        weight, errors = float(weights.sum()), self.mean(scores)[:, 0] - y
        mean, likelihood = float(weights @ y) / weight, self.log_likelihood(scores, y)
        return ErrorTotals(
            rows=len(y),
            weight=weight,
            loss=float(weights @ self.loss(scores, y)),
            squares=float(weights @ np.square(errors)),
            absolute=float(weights @ np.abs(errors)),
            mean=mean,
            variation=float(weights @ np.square(y - mean)),
            baseline_loss=float(weights @ self.loss(baseline, y)),
            log_likelihood=None if likelihood is None else float(weights @ likelihood),
        )

    def test_metrics(self, blocks: Sequence[ErrorTotals], centred: bool) -> dict[str, Any]:
        weights, means = np.array([(block.weight, block.mean) for block in blocks]).T
        weight, squares = weights.sum(), sum(block.squares for block in blocks)
        about = weights @ means / weight if centred else 0.0
        variation = sum(block.variation for block in blocks) + weights @ np.square(means - about)
        is_constant = variation <= 1e-28 * (weights @ np.square(means))
        return {
            "r2": None if is_constant else float(1 - squares / variation),
            "rmse": float(squares / weight) ** 0.5,
            "mae": float(sum(block.absolute for block in blocks) / weight),
        } | dict.fromkeys(self._loss_names, float(sum(block.loss for block in blocks) / weight))

    def training_metrics(self, blocks: Sequence[ErrorTotals], parameters: int | None) -> dict[str, Any]:
        likelihoods = [block.log_likelihood for block in blocks if block.log_likelihood is not None]
        has_likelihood = len(likelihoods) == len(blocks)
        return self.test_metrics(blocks, centred=True) | {
            "deviance": 2 * sum(block.loss for block in blocks),
            "null_deviance": 2 * sum(block.baseline_loss for block in blocks),
            "aic": 2 * (parameters - sum(likelihoods)) if parameters is not None and has_likelihood else None,
        }

    def influences(self, scores: Matrix, y: Vector, weights: Vector, centred: bool) -> Iterator[tuple[str, Influence]]:
        errors = self.mean(scores)[:, 0] - y
        squares, variation = np.square(errors), np.square(y - centred * (weights @ y) / weights.sum())
        yield "rmse", Influence(squares, finish=math.sqrt)
        yield "mae", Influence(np.abs(errors))
        yield from dict.fromkeys(self._loss_names, Influence(self.loss(scores, y))).items()
        unexplained, variance = weights @ squares / (weights @ variation), weights @ variation / weights.sum()
        yield "r2", Influence(1 - unexplained - (squares - unexplained * variation) / variance, (-np.inf, 1.0))
