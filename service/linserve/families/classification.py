"""What the families that predict a class have in common: the confusion matrix, and how well scores rank the rows."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.families.family import Family, Totals
from linserve.families.links import probabilities


class ClassTotals(Totals, frozen=True):
    """`confusion` is the weight by actual class (rows) and predicted class. `ranked` are some scores, y and weights."""

    confusion: Matrix
    baseline_loss: float
    ranked: tuple[Matrix, Vector, Vector] | None


class Classification(Family, frozen=True):
    separation = "The classes are separated by"
    has_classes = True

    def chosen(self, scores: Matrix) -> Indices:
        """The index of each row's likeliest class."""
        raise NotImplementedError

    def totals(self, scores: Matrix, y: Vector, weights: Vector, baseline: Matrix, stride: int | None) -> Totals:
        classes = max(self.outputs, 2)
        pairs = y.astype(np.intp) * classes + self.chosen(scores)
        confusion = np.bincount(pairs, weights, classes**2).reshape(classes, -1).astype(float)
        # The baseline is the same in every row, so its loss need only be found once for each class.
        by_class = self.loss(baseline[:1].repeat(classes, axis=0), np.arange(classes, dtype=float))
        ranked = (scores[::stride].copy(), y[::stride].copy(), weights[::stride].copy()) if stride else None
        loss, baseline_loss = float(weights @ self.loss(scores, y)), float(confusion.sum(axis=1) @ by_class)
        return ClassTotals(len(y), float(weights.sum()), loss, confusion, baseline_loss, ranked)

    def test_metrics(self, blocks: Sequence[ClassTotals], centred: bool) -> dict[str, Any]:
        """Two classes are judged on the second; more, by the plain mean over the classes that occur."""
        confusion = reduce(np.add, [block.confusion for block in blocks])
        actual, predicted, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
        scores, y, weights = map(np.concatenate, zip(*(block.ranked for block in blocks if block.ranked), strict=True))
        if len(confusion) == 2:
            evidence, never = {1: scores[:, 0]}, None
        else:
            evidence, never = {k: p for k, p in enumerate(probabilities(scores).T) if actual[k]}, 0.0
        is_whole = not (confusion % 1).any() and confusion.max() <= 2**53
        return _overall(blocks) | {
            "auc": _mean([area_under_roc(each, y == k, weights) for k, each in evidence.items()]),
            "precision": _mean([right[k] / predicted[k] if predicted[k] else never for k in evidence]),
            "recall": _mean([right[k] / actual[k] if actual[k] else None for k in evidence]),
            "confusion": (confusion.astype(int) if is_whole else confusion).tolist(),
        }

    def training_metrics(self, blocks: Sequence[ClassTotals], parameters: int | None) -> dict[str, Any]:
        deviance = 2 * sum(block.loss for block in blocks)
        return _overall(blocks) | {
            "deviance": deviance,
            "null_deviance": 2 * sum(block.baseline_loss for block in blocks),
            "aic": None if parameters is None else deviance + 2 * parameters,
        }


def area_under_roc(evidence: Vector, is_positive: Mask, weights: Vector) -> float | None:
    """The probability that a positive row outranks a negative one, ties counting half."""
    rank = np.unique(evidence, return_inverse=True)[1]
    positive, negative = np.bincount(rank, weights * is_positive), np.bincount(rank, weights * ~is_positive)
    pairs = positive.sum() * negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else None


def _overall(blocks: Sequence[ClassTotals]) -> dict[str, Any]:
    weight = sum(block.confusion.sum() for block in blocks)
    right, loss = sum(block.confusion.trace() for block in blocks), sum(block.loss for block in blocks)
    return {"accuracy": float(right / weight), "cost": float(loss / weight)}


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
