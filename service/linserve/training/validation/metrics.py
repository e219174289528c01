"""How well scores fit labelled rows, tallied block by block."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from msgspec import Struct

from linserve.model.predictor import Predictor
from linserve.solvers.losses import per_class
from linserve.tables.table import Block, Table
from linserve.terms.inputs import Matrix, Vector
from linserve.terms.losses import loss_and_slope, probabilities
from linserve.training.design.designer import term_fault
from linserve.training.design.rows import RowFault, RowReader, Rows
from linserve.training.mapping import Mapper
from linserve.training.validation.split import Split

# The area under the ROC curve needs rows in order. Past this many scores it comes from an even sample.
RANKED_SCORES = 2_000_000


class Tally(Struct, frozen=True):
    """Of one block: weighted sums and, for a classifier, the confusion matrix and some rows to rank."""

    rows: int
    unseen: int
    weight: float
    loss: float
    absolute: float = 0.0
    mean: float = 0.0
    spread: float = 0.0
    confusion: Matrix | None = None
    ranked: Rows | None = None


class Measurer(Struct, frozen=True):
    """Tallies a predictor on a table's usable rows, or on those that `held_out` holds out."""

    reader: RowReader
    predictor: Predictor
    held_out: Split | None = None
    ranks: bool = True

    def over(self, table: Table, mapper: Mapper) -> list[Tally]:
        share = 1.0 if self.held_out is None else self.held_out.test_size
        outputs = len(self.predictor.parameters.intercept)
        stride = 1 + int(table.rows * share * outputs // RANKED_SCORES)
        tallies = mapper.map(partial(self._tally, stride), table.blocks, "measuring")
        return [tally for tally in tallies if tally is not None]

    def _tally(self, stride: int, block: Block) -> Tally | None:
        rows = self.reader(block)
        rows = rows if self.held_out is None else rows.where(self.held_out.held_out(rows.row))
        if not len(rows):
            return None
        scores, classes = checked_scores(self.predictor, rows), self.reader.target.count
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        levels = [i for i, column in enumerate(self.predictor.encoding.inputs) if column.type == "category"]
        unseen = int((rows.cells[:, levels] < 0).any(axis=1).sum()) if levels else 0
        with np.errstate(over="ignore"):
            loss, slope = loss_and_slope(scores, rows.y, classes)
            common = len(rows), unseen, float(weights.sum()), float(weights @ loss)
            if classes is None:
                absolute, mean = float(weights @ np.abs(slope[:, 0])), float(weights @ rows.y) / common[2]
                return Tally(*common, absolute, mean, float(weights @ np.square(rows.y - mean)))
        pairs = rows.y.astype(np.intp) * classes + (scores[:, 0] > 0 if classes == 2 else scores.argmax(axis=1))
        confusion = np.bincount(pairs, weights, classes**2).reshape(classes, -1).astype(float)
        ranked = Rows(scores, rows.y, weights, rows.row).take(np.arange(0, len(rows), stride)) if self.ranks else None
        return Tally(*common, confusion=confusion, ranked=ranked)


def checked_scores(predictor: Predictor, rows: Rows) -> Matrix:
    scores = predictor.scores(rows.cells)
    if np.isfinite(scores).all():
        return scores
    index, encoding = int(np.isfinite(scores).all(axis=1).argmin()), predictor.encoding
    for term in encoding.terms:
        values = encoding.values(term, rows.cells[index : index + 1])
        if values is not None and not np.isfinite(values[0]):
            raise term_fault(encoding, term, rows, index)
    raise RowFault(int(rows.row[index]), "the prediction overflows.", "overflow", encoding.inputs[0].name)


def held_out_metrics(tallies: Sequence[Tally], centred: bool) -> dict[str, Any]:
    """The metrics for rows that a model has not seen. With an intercept of 0, r2 is not `centred`."""
    weights = np.array([tally.weight for tally in tallies])
    cost = sum(tally.loss for tally in tallies) / weights.sum()
    if tallies[0].confusion is not None:
        return _classification_metrics(tallies, float(cost))
    means = np.array([tally.mean for tally in tallies])
    about = weights @ means / weights.sum() if centred else 0.0
    squares = sum(tally.spread for tally in tallies) + weights @ np.square(means - about)
    is_constant = squares <= 1e-28 * (weights @ np.square(means))
    return {
        "r2": None if is_constant else float(1 - 2 * cost * weights.sum() / squares),
        "rmse": float(2 * cost) ** 0.5,
        "mae": float(sum(tally.absolute for tally in tallies) / weights.sum()),
        "cost": float(cost),
    }


def confusion_of(tallies: Sequence[Tally]) -> Matrix:
    """Total weight by actual class (rows) and predicted class (columns)."""
    return reduce(np.add, [tally.confusion for tally in tallies if tally.confusion is not None])


def _classification_metrics(tallies: Sequence[Tally], cost: float) -> dict[str, Any]:
    """Two classes are judged on the second; more, by the plain mean over the classes that occur."""
    confusion = confusion_of(tallies)
    actual, predicted, right = confusion.sum(axis=1), confusion.sum(axis=0), confusion.diagonal()
    ranked = Rows.join([tally.ranked for tally in tallies if tally.ranked is not None])
    assert ranked.weights is not None
    judged = [1] if len(confusion) == 2 else np.flatnonzero(actual).tolist()
    evidence = per_class(ranked.cells) if len(confusion) == 2 else probabilities(ranked.cells)
    never = None if len(confusion) == 2 else 0.0
    return {
        "accuracy": float(right.sum() / actual.sum()),
        "cost": cost,
        "auc": _mean([_area_under_roc(evidence[:, k], ranked.y == k, ranked.weights) for k in judged]),
        "precision": _mean([right[k] / predicted[k] if predicted[k] else never for k in judged]),
        "recall": _mean([right[k] / actual[k] if actual[k] else None for k in judged]),
        "confusion": (
            confusion if (confusion % 1).any() or confusion.max() > 2**53 else confusion.astype(int)
        ).tolist(),
    }


def _area_under_roc(evidence: Vector, is_positive: Any, weights: Vector) -> float | None:
    """The chance that a positive row outranks a negative one, ties counting half."""
    rank = np.unique(evidence, return_inverse=True)[1]
    positive, negative = np.bincount(rank, weights * is_positive), np.bincount(rank, weights * ~is_positive)
    pairs = positive.sum() * negative.sum()
    return float(positive @ (negative.cumsum() - negative / 2) / pairs) if pairs else None


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None
