"""A model's metrics on labelled rows, from its family's totals for each block."""

from functools import partial

import numpy as np
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.families.family import Totals
from linserve.model.predictor import Predictor
from linserve.tables.table import Block, Table
from linserve.training.design.designer import offset_of, term_fault
from linserve.training.design.rows import LabelledRowReader, RowFault, Rows
from linserve.training.mapping import Mapper
from linserve.training.validation.split import Split

# The area under the ROC curve needs rows in order. Past this many scores it comes from an even sample.
RANKED_SCORES = 2_000_000


class MeasuredBlocks(Struct, frozen=True):
    """The totals of each block that has rows, and how many rows had a level that the model does not know."""

    blocks: list[Totals]
    unseen: int

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)


class Measurer(Struct, frozen=True):
    """Measures a predictor on a table's usable rows, or on those that `held_out` holds out.

    `constant` is the intercept of the model with no terms. Without it, that model has the predictor's mean scores.
    """

    reader: LabelledRowReader
    predictor: Predictor
    held_out: Split | None = None
    constant: Vector | None = None
    ranks: bool = True

    def over(self, table: Table, mapper: Mapper) -> MeasuredBlocks:
        share = 1.0 if self.held_out is None else self.held_out.test_size
        stride = 1 + int(table.rows * share * self.reader.target.family.outputs // RANKED_SCORES)
        found = list(filter(None, mapper.map(partial(self._totals, stride), table.blocks, "measuring")))
        return MeasuredBlocks([totals for totals, _ in found], sum(unseen for _, unseen in found))

    def _totals(self, stride: int, block: Block) -> tuple[Totals, int] | None:
        rows = self.reader(block)
        rows = rows if self.held_out is None else rows.where(self.held_out.held_out(rows))
        if not len(rows):
            return None
        scores, family = checked_scores(self.predictor, rows), self.reader.target.family
        baseline = np.broadcast_to(self.predictor.baseline if self.constant is None else self.constant, scores.shape)
        offset = offset_of(self.predictor.encoding, self.reader.target.exposure, rows)
        if offset is not None and self.constant is not None:
            baseline = baseline + offset[:, None]
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        levels = [i for i, column in enumerate(self.predictor.encoding.inputs) if column.type == "category"]
        unseen = int((rows.cells[:, levels] < 0).any(axis=1).sum()) if levels else 0
        with np.errstate(over="ignore", invalid="ignore"):
            return family.totals(scores, rows.y, weights, baseline, stride if self.ranks else None), unseen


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
