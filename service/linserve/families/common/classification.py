"""What the families that predict a class have in common: the confusion matrix, and the metrics of a classifier."""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Indices, Matrix, Vector
from linserve.families.family import Family, Totals
from linserve.families.links import probabilities
from linserve.families.metrics.influence import Influence
from linserve.families.metrics.ranking import SHARE, Ranking, extremes_of, threshold_table


class ClassTotals(Totals, frozen=True):
    """`confusion` is the weight by actual class (rows) and predicted class. `ranked` are some scores, y and weights."""

    confusion: Matrix
    baseline_loss: float
    ranked: tuple[Matrix, Vector, Vector] | None


class Classification(Family, frozen=True, kw_only=True, omit_defaults=True):
    """`positive` is the index of the class that precision and recall describe.

    Without one they describe the second of two classes, and are the plain mean over more.
    """

    positive: int | None = None

    separation = "The classes are separated by"
    has_classes = True
    baseline_name = "the classes' shares in the training rows"

    @property
    def positive_class(self) -> int | None:
        return 1 if self.positive is None and self.outputs == 1 else self.positive

    def with_positive(self, index: int) -> Family:
        return replace(self, positive=index)

    def chosen(self, scores: Matrix) -> Indices:
        """The index of each row's predicted class."""
        raise NotImplementedError

    def confusion(self, scores: Matrix, y: Vector, weights: Vector) -> Matrix:
        classes = max(self.outputs, 2)
        pairs = y.astype(np.intp) * classes + self.chosen(scores)
        return np.bincount(pairs, weights, classes**2).reshape(classes, -1).astype(float)

    def thresholds(self, scores: Matrix, y: Vector, weights: Vector) -> list[dict[str, Any]]:
        """What each threshold would catch of the positive class, if there are two."""
        if self.outputs > 1 or (k := self.positive_class) is None:
            return []
        return threshold_table(probabilities(scores)[:, k], _is(y, k), weights)

    def totals(self, scores: Matrix, y: Vector, weights: Vector, baseline: Matrix, stride: int | None) -> Totals:
        confusion, loss = self.confusion(scores, y, weights), float(weights @ self.loss(scores, y))
        # The baseline is the same in every row, so its loss need only be found once for each class.
        by_class = self.loss(baseline[:1].repeat(len(confusion), axis=0), np.arange(len(confusion), dtype=float))
        ranked = (scores[::stride].copy(), y[::stride].copy(), weights[::stride].copy()) if stride else None
        return ClassTotals(
            len(y), float(weights.sum()), loss, confusion, float(confusion.sum(axis=1) @ by_class), ranked
        )

    def test_metrics(self, blocks: Sequence[ClassTotals], centred: bool) -> dict[str, Any]:
        metrics, ranked = _overall(blocks), _ranked(blocks)
        confusion, rankings = np.array(metrics["confusion"], float), self._rankings(*ranked)
        precisions, recalls = precisions_and_recalls(confusion)
        judged = self._judged(confusion.sum(axis=1))
        # In a mean over the classes, one that is never predicted must not drop out.
        never = None if self.positive_class is not None else 0.0
        return {
            "auc": _mean(ranking.auc() for ranking in rankings.values()),
            **metrics,
            "average_precision": _mean(rankings[k].average_precision() for k in judged if k in rankings),
            "precision": _mean(never if precisions[k] is None else precisions[k] for k in judged),
            "recall": _mean(recalls[k] for k in judged),
            "precision_by_class": precisions,
            "recall_by_class": recalls,
        } | ({"thresholds": self.thresholds(*ranked)} if self.outputs == 1 else {})

    def training_metrics(self, blocks: Sequence[ClassTotals], parameters: int | None) -> dict[str, Any]:
        deviance = 2 * sum(block.loss for block in blocks)
        rankings = self._rankings(*_ranked(blocks)) if blocks[0].ranked else {}
        return {
            "auc": _mean(ranking.auc() for ranking in rankings.values()),
            **_overall(blocks),
            "deviance": deviance,
            "null_deviance": 2 * sum(block.baseline_loss for block in blocks),
            "aic": None if parameters is None else deviance + 2 * parameters,
        }

    def influences(self, scores: Matrix, y: Vector, weights: Vector, centred: bool) -> Iterator[tuple[str, Influence]]:
        yield from dict.fromkeys(("log_loss", "cost"), Influence(self.loss(scores, y))).items()
        chosen, rankings = self.chosen(scores), self._rankings(scores, y, weights)
        right = _is(y, chosen)
        yield "accuracy", Influence(right, SHARE, SHARE)
        judged = [k for k in self._judged(self.confusion(scores, y, weights).sum(axis=1)) if k in rankings]
        hits = {k: right * (chosen == k) for k in judged}
        by_class = {
            "auc": [ranking.auc_influence() for ranking in rankings.values()],
            "average_precision": [rankings[k].average_precision_influence() for k in judged],
            "precision": [_ratio_influence(hits[k], _is(chosen, k), weights) for k in judged],
            "recall": [_ratio_influence(hits[k], _is(y, k), weights) for k in judged],
        }
        for name, influences in by_class.items():
            if known := list(filter(None, influences)):
                yield name, _mean_influence(known, weights)

    def _judged(self, actual: Vector) -> list[int]:
        return np.flatnonzero(actual).tolist() if (k := self.positive_class) is None else [k]

    def _rankings(self, scores: Matrix, y: Vector, weights: Vector) -> dict[int, Ranking]:
        """A ranking of the positive class or, with more than two, of each class that occurs against the rest."""
        if self.outputs == 1:
            k = self.positive_class or 0
            return {k: Ranking(scores[:, 0] * (2 * k - 1), _is(y, k), weights)}
        evidence, occurring = probabilities(scores), np.unique(y[weights > 0]).astype(int).tolist()
        return {k: Ranking(evidence[:, k], _is(y, k), weights) for k in occurring}


def precisions_and_recalls(confusion: Matrix) -> tuple[list[float | None], list[float | None]]:
    """Each class's precision and recall. They are None if it is never predicted, or never occurs, respectively."""
    right = confusion.diagonal().tolist()
    precisions, recalls = (
        [hits / total if total else None for hits, total in zip(right, confusion.sum(axis).tolist(), strict=True)]
        for axis in (0, 1)
    )
    return precisions, recalls


def _overall(blocks: Sequence[ClassTotals]) -> dict[str, Any]:
    confusion = reduce(np.add, [block.confusion for block in blocks])
    weight = float(confusion.sum())
    cost = sum(block.loss for block in blocks) / weight
    is_whole = not np.count_nonzero(confusion % 1) and weight <= 2**53
    return {
        "log_loss": cost,
        "accuracy": float(confusion.trace()) / weight,
        "cost": cost,
        "confusion": (confusion.astype(int) if is_whole else confusion).tolist(),
    }


def _is(y: Vector | Indices, k: int | Indices) -> Vector:
    return np.equal(y, k).astype(float)


def _ranked(blocks: Sequence[ClassTotals]) -> tuple[Matrix, Vector, Vector]:
    scores, y, weights = map(np.concatenate, zip(*(block.ranked for block in blocks if block.ranked), strict=True))
    return scores, y, weights


def _ratio_influence(part: Vector, whole: Vector, weights: Vector) -> Influence | None:
    if not (total := float(weights @ whole)):
        return None
    share, reach = float(weights @ part) / total, float(weights.sum()) / total
    return Influence(share + (part - share * whole) * reach, SHARE, extremes_of(share, reach))


def _mean_influence(influences: Sequence[Influence], weights: Vector) -> Influence:
    """The influence on a metric's mean over classes. An extreme row moves the metric of one class."""
    means = np.array([weights @ each.values for each in influences]) / weights.sum()
    moves = (np.array([each.extremes for each in influences]) - means[:, None]) / len(influences)
    extremes = float(means.mean() + moves.min()), float(means.mean() + moves.max())
    return Influence(reduce(np.add, (each.values for each in influences)) / len(influences), SHARE, extremes)


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
