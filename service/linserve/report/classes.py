"""A classifier's tables: how well it finds each class, and what each threshold would catch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from linserve.families.common.classification import precisions_and_recalls
from linserve.model.card import Card, Label, Metrics
from linserve.model.parts import Sample


class ClassRow(NamedTuple):
    """One row of a confusion matrix. `counts` are the class's rows by their predicted class."""

    label: Label
    counts: list[float]
    precision: float | None
    recall: float | None


def class_rows(classes: Sequence[Label], metrics: Metrics) -> list[ClassRow]:
    """From the confusion matrix, which the cards of every release have for their test rows."""
    if not (confusion := metrics.confusion):
        return []
    return list(map(ClassRow, classes, confusion, *precisions_and_recalls(np.array(confusion, float))))


def positive_of(card: Card) -> Label | None:
    """The class that the card's precision and recall describe."""
    index = card.family.positive_class
    return None if index is None or card.classes is None else card.classes[index]


def threshold_rows(card: Card, sample: Sample | None) -> tuple[list[dict[str, Any]], str]:
    """The table, and the rows that it counts. The sample stands in where the card has none."""
    if tested := (card.metrics.by_class or {}).get("thresholds"):
        return tested, "test rows"
    return sampled_metrics(card, sample).get("thresholds", []), "sampled rows, unweighted"


def sampled_metrics(card: Card, sample: Sample | None) -> dict[str, Any]:
    """A classifier's test metrics, measured on its sample."""
    if sample is None or not card.family.has_classes:
        return {}
    totals = card.family.totals(sample.scores, sample.target, np.ones(len(sample.row)), sample.scores, 1)
    return card.family.test_metrics([totals], centred=True)
