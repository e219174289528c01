"""A model's metrics on labelled rows, from its family's totals for each block."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from linserve.arrays import Mask, Matrix, Vector, all_finite
from linserve.caching import cached_property
from linserve.families.family import Family, Totals
from linserve.model.hashing import uniform_hash
from linserve.model.metric_names import finite
from linserve.model.scoring.predictor import Predictor
from linserve.tables.table import Block, Table
from linserve.training.blas_threads import one_blas_thread
from linserve.training.design.designer import offset_of, term_fault
from linserve.training.design.faults import RowFault
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import Rows
from linserve.training.mapping import Mapper
from linserve.training.validation.confidence import ScoredRows, metric_intervals, with_large_error
from linserve.training.validation.split import Split

# The AUC and the confidence intervals need single rows. Past this many scores they come from an even sample.
RANKED_SCORES = 2_000_000
# The most training rows that are scored to see how large errors get, or sorted for a training AUC.
TRAINING_ROWS = 20_000
THREADED_ROWS = 2_000
# No option can give this seed, so the sample is independent of the test rows and folds.
SAMPLE_SEED = 2**40


class Measures(NamedTuple):
    """A model's metrics, their confidence intervals and, if it is known, the best constant prediction's metrics."""

    metrics: dict[str, Any]
    intervals: dict[str, list[float]]
    baseline: dict[str, float] | None
    by_class: dict[str, list[Any]] | None


class MeasuredBlock(Struct, frozen=True):
    """`unseen` counts the rows with a level that the model does not know. A block may have only training rows."""

    totals: Totals | None = None
    baseline: Totals | None = None
    unseen: int = 0
    scored: ScoredRows | None = None


class MeasuredBlocks(Struct, frozen=True, dict=True):
    family: Family
    parts: list[MeasuredBlock]

    @property
    def blocks(self) -> list[Totals]:
        """The totals of each block that has measured rows."""
        return [part.totals for part in self.parts if part.totals]

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def unseen(self) -> int:
        return sum(part.unseen for part in self.parts)

    @cached_property
    def scored(self) -> ScoredRows:
        return ScoredRows.join([part.scored for part in self.parts if part.scored])

    def measures(self, centred: bool, large_errors: Sequence[float] | None = None) -> Measures:
        """`large_errors` stand in for the training rows, when those are in another table."""
        # Dot products are too brief to repay BLAS's threads, which only long ones would start.
        with one_blas_thread() if self.rows > THREADED_ROWS else nullcontext():
            return self._measures(centred, large_errors)

    def _measures(self, centred: bool, large_errors: Sequence[float] | None) -> Measures:
        metrics = self.family.test_metrics(self.blocks, centred)
        scored = with_large_error(self.family, self.scored, large_errors) if large_errors else self.scored
        baseline = None
        if totals := [part.baseline for part in self.parts if part.baseline]:
            figures = self.family.test_metrics(totals, centred)
            baseline = {name: value for name, value in figures.items() if finite(value) is not None}
        # Readers of a card's metrics, release 0.2.0 among them, expect only numbers and the confusion matrix.
        tables = [name for name, value in metrics.items() if isinstance(value, list) and name != "confusion"]
        by_class = {name.removesuffix("_by_class"): metrics.pop(name) for name in tables}
        return Measures(metrics, metric_intervals(self.family, scored, metrics, centred), baseline, by_class or None)


class Measurer(Struct, frozen=True):
    """Measures a predictor on a table's usable rows, or on those that `held_out` holds out.

    `constant` is the intercept of the model with no terms. Without it, that model has the predictor's mean scores.
    `ranks` is false for training metrics, which need no baseline, no intervals and, on a large table, no AUC.
    """

    reader: LabelledRowReader
    predictor: Predictor
    held_out: Split | None = None
    constant: Vector | None = None
    ranks: bool = True

    def over(self, table: Table, mapper: Mapper) -> MeasuredBlocks:
        share = 1.0 if self.held_out is None else self.held_out.test_size
        stride = 1 + int(table.rows * share * self.reader.target.family.outputs // RANKED_SCORES)
        if not self.ranks and table.rows > TRAINING_ROWS:
            stride = 0
        # Enough test rows show the tail by themselves.
        training_stride = 1 + table.rows // TRAINING_ROWS if table.rows * share < TRAINING_ROWS else 0
        parts = mapper.map(partial(self._measure, stride, training_stride), table.blocks, "measuring")
        return MeasuredBlocks(self.reader.target.family, list(parts))

    @np.errstate(over="ignore", invalid="ignore")
    def _measure(self, stride: int, training_stride: int, block: Block) -> MeasuredBlock:
        rows, is_measured = self._rows_to_score(training_stride, block)
        if not len(rows):
            return MeasuredBlock()
        scores, family = self.predictor.scores(rows.cells), self.reader.target.family
        own = slice(None) if is_measured.all() else is_measured.nonzero()[0]
        if not all_finite(scores[own]):
            raise _overflow(self.predictor, rows.take(own), scores[own])
        baseline = self._baseline(rows, scores)[own]
        scored = ScoredRows(scores, rows.y, rows.weights_or_ones, is_measured, rows.group, rows.order)
        y, weights = scored.y[own], scored.weights[own]
        totals = family.totals(scores[own], y, weights, baseline, stride) if len(y) else None
        if not self.ranks:
            return MeasuredBlock(totals)
        has_baseline = totals and self.constant is not None
        of_baseline = family.totals(baseline, y, weights, baseline, stride) if has_baseline else None
        levels = [i for i, column in enumerate(self.predictor.encoding.inputs) if column.type == "category"]
        unseen = int((rows.cells[:, levels][own] < 0).any(axis=1).sum()) if levels else 0
        # Either way this is a copy, which keeps no block in memory.
        if stride == 1:
            return MeasuredBlock(
                totals, of_baseline, unseen, scored._replace(y=rows.y.copy(), weights=scored.weights.copy())
            )
        return MeasuredBlock(totals, of_baseline, unseen, scored.where(rows.row % stride == 0))

    def _rows_to_score(self, training_stride: int, block: Block) -> tuple[Rows, Mask]:
        """The rows to measure with one in `training_stride` of the training rows, and a mask of the former."""
        rows, split = self.reader(block), self.held_out
        if split is None:
            return rows, np.ones(len(rows), bool)
        kept = tested = split.tested(rows)
        if training_stride:
            kept = tested | (~split.held_out(rows) & _one_in(training_stride, rows))
        return rows.where(kept), tested.compress(kept)

    def _baseline(self, rows: Rows, scores: Matrix) -> Matrix:
        if self.constant is None:
            return np.broadcast_to(self.predictor.baseline, scores.shape)
        baseline = np.broadcast_to(self.constant, scores.shape)
        offset = offset_of(self.predictor.encoding, self.reader.target.exposure, rows)
        return baseline if offset is None else baseline + offset[:, None]


def _one_in(stride: int, rows: Rows) -> Mask:
    """An even sample, of whole groups if there are any."""
    kept: Mask = rows.row % stride == 0 if rows.group is None else uniform_hash(rows.group, SAMPLE_SEED) * stride < 1
    return kept


def checked_scores(predictor: Predictor, rows: Rows) -> Matrix:
    """The rows' scores. One that is not finite is a fault in its row."""
    scores = predictor.scores(rows.cells)
    if not all_finite(scores):
        raise _overflow(predictor, rows, scores)
    return scores


def _overflow(predictor: Predictor, rows: Rows, scores: Matrix) -> RowFault:
    index, encoding = int(np.isfinite(scores).all(axis=1).argmin()), predictor.encoding
    for term in encoding.terms:
        values = encoding.values(term, rows.cells[index : index + 1])
        if values is not None and not np.isfinite(values[0]):
            return term_fault(encoding, term, rows, index)
    return RowFault(int(rows.row[index]), "the prediction overflows.", "overflow", encoding.inputs[0].name)
