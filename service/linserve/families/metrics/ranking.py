"""How well scores rank one class above the rest: the AUC, average precision, and what each threshold would catch."""

from typing import Any

import numpy as np

from linserve.arrays import Indices, Vector
from linserve.families.metrics.influence import Influence

THRESHOLDS = np.array([1, 2, 5, 10, 20, 30, 50, 70, 100, 150, 200, 300, 400, 500, 600, 700, 800, 900]) / 1000
SHARE = (0.0, 1.0)


class Ranking:
    """Rows from the highest `evidence` down, with tied rows at one rank.

    `actual` is 1 for a row of the class and 0 for another.
    """

    def __init__(self, evidence: Vector, actual: Vector, weights: Vector) -> None:
        self._rank, self._actual = _dense_ranks(-evidence), actual
        self._positive, self._negative = (
            np.bincount(self._rank, weights * side).astype(float, copy=False) for side in (actual, 1 - actual)
        )
        self._positives, self._negatives = float(self._positive.sum()), float(self._negative.sum())
        self._total = self._positives + self._negatives

    def auc(self) -> float | None:
        """The probability that a positive row outranks a negative one, ties counting half."""
        if not (self._positives and self._negatives):
            return None
        return float(self._negative @ _share_above(self._positive) / self._negatives)

    def average_precision(self) -> float | None:
        """The mean, over the positive rows, of the precision among the rows that rank at least as high."""
        return float(self._positive @ self._precisions()[0] / self._positives) if self._positives else None

    def auc_influence(self) -> Influence | None:
        """Each row's influence on the AUC, from the placement values of DeLong, DeLong and Clarke-Pearson (1988)."""
        if (auc := self.auc()) is None:
            return None
        if_positive = (1 - _share_above(self._negative) - auc) / self._positives
        if_negative = (_share_above(self._positive) - auc) / self._negatives
        reach = self._total / min(self._positives, self._negatives)
        return self._influence(auc, if_positive, if_negative, reach)

    def average_precision_influence(self) -> Influence | None:
        """Each row's influence on the average precision.

        A row adds its own precision if it is positive, and moves that of every positive row below it.
        """
        if (average := self.average_precision()) is None:
            return None
        precision, flagged = self._precisions()
        step = self._positive / flagged
        if_negative = -(step * precision)[::-1].cumsum()[::-1] / self._positives
        if_positive = if_negative + (step[::-1].cumsum()[::-1] + precision - average) / self._positives
        return self._influence(average, if_positive, if_negative, self._total / self._positives)

    def _precisions(self) -> tuple[Vector, Vector]:
        """At each rank, the precision and the weight of the rows down to it. Rows of no weight may come first."""
        caught = self._positive.cumsum()
        flagged = caught + self._negative.cumsum()
        flagged[flagged == 0] = np.inf
        return caught / flagged, flagged

    def _influence(self, value: float, if_positive: Vector, if_negative: Vector, reach: float) -> Influence:
        derivative = self._actual * if_positive[self._rank] + (1 - self._actual) * if_negative[self._rank]
        return Influence(value + self._total * derivative, SHARE, extremes_of(value, reach))


def extremes_of(share: float, reach: float) -> tuple[float, float]:
    """The influence of a 0 and of a 1 on a `share` that is measured on one in `reach` of the rows."""
    return share - share * reach, share + (1 - share) * reach


def threshold_table(probability: Vector, actual: Vector, weights: Vector) -> list[dict[str, Any]]:
    """For each threshold that flags some rows but not all: the share that it flags, and its precision and recall."""
    passed = THRESHOLDS.searchsorted(probability)
    flagged, caught = (
        np.bincount(passed, each, len(THRESHOLDS) + 1)[::-1].cumsum()[::-1].tolist()
        for each in (weights, weights * actual)
    )
    return [
        {"threshold": threshold, "flagged": rows / flagged[0], "precision": found / rows, "recall": found / caught[0]}
        for threshold, rows, found in zip(THRESHOLDS.tolist(), flagged[1:], caught[1:], strict=True)
        if caught[0] and 0 < rows < flagged[0]
    ]


def _dense_ranks(values: Vector) -> Indices:
    """For each value, the count of distinct smaller ones."""
    order = values.argsort()
    ordered, ranks = values[order], np.zeros(len(values), np.intp)
    ranks[order[1:]] = (ordered[1:] != ordered[:-1]).cumsum()
    return ranks


def _share_above(weights: Vector) -> Vector:
    """At each rank, the share of `weights` that ranks higher, with half of what ties."""
    share: Vector = (weights.cumsum() - weights / 2) / weights.sum()
    return share
