"""Reading the rows of a block that a model can learn from or be measured on."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.errors import quoted
from linserve.tables import CellReader
from linserve.tables.table import Block, Table
from linserve.terms.inputs import Input
from linserve.terms.names import Names, fold
from linserve.training.design.faults import RowFault
from linserve.training.design.rows import NO_ROWS, Rows
from linserve.training.design.target import Target


class LabelledRowReader:
    """Keeps the rows that have a target with its exposure, a positive weight and every input that is not imputed.

    With `complete` it needs the imputed inputs too. It skips the rows that are numbered in `without`.
    """

    def __init__(
        self,
        table: Table,
        inputs: Sequence[Input],
        target: Target,
        weights: str | None,
        complete: bool = False,
        without: NDArray[np.int64] = NO_ROWS,
        group_by: str | None = None,
        order_by: str | None = None,
    ) -> None:
        self._cells = CellReader(table, inputs)
        self.target = target
        self._target_cells = CellReader(table, [target.input]) if target.input.type == "category" else None
        names = Names(table.columns)
        self._target_name = names.require(target.name, "target")
        self._weights = weights and names.require(weights, "weights")
        self._exposure = target.exposure and names.require(target.exposure, "exposure")
        self._group_by = group_by and names.require(group_by, "group_by")
        self._order_by = order_by and names.require(order_by, "order_by")
        has_gaps = any(column.missing for column in table.columns.values())
        self._needed = deciding_inputs(table, inputs, complete) if has_gaps else []
        self._without = without
        self._keeps_all = not has_gaps and not weights and not self._exposure and not len(without)

    def __call__(self, block: Block) -> Rows:
        return self.with_skipped(NO_ROWS, block)[0]

    def among(self, numbers: NDArray[np.int64], block: Block) -> Rows:
        return self(block).among(numbers)

    def with_skipped(self, numbers: NDArray[np.int64], block: Block) -> tuple[Rows, Rows | None]:
        """The rows that are kept, and those among `numbers` that are skipped although they have a target and weight."""
        cells = self._cells.cells(block)
        y = (self._target_cells.cells(block) if self._target_cells else block.cells([self._target_name]))[:, 0]
        row = np.arange(block.start, block.start + block.rows)
        keys = _key(block, self._group_by), _key(block, self._order_by)
        if self._keeps_all:
            return Rows(cells, self.target.encode(y, row), None, row, *keys), None
        labelled = ~np.isnan(y)
        weights = None
        if self._weights is not None:
            weights = block.cells([self._weights])[:, 0]
            if len(negative := row[weights < 0]):
                problem = f"the weight in {quoted(self._weights)} is negative. Weights are 0 or more."
                raise RowFault(int(negative[0]), problem, "negative_weight", self._weights)
            labelled &= weights > 0
        if self._exposure:
            exposure = block.cells([self._exposure])[:, 0]
            # Nothing at risk and nothing observed tells a fit nothing.
            labelled &= (exposure != 0) | (y != 0)
            if len(faulty := np.flatnonzero(labelled & (exposure <= 0))):
                problem = f"{quoted(self._exposure)} is {exposure[faulty[0]]:g}, but an exposure must be above 0."
                way_out = "Only a row whose target is 0 may have an exposure of 0."
                raise RowFault(int(row[faulty[0]]), f"{problem} {way_out}", "out_of_domain", self._exposure)
            labelled &= ~np.isnan(exposure)
        keep = labelled & ~np.isin(row, self._without) if len(self._without) else labelled
        if self._needed:
            keep = keep & ~np.isnan(cells[:, self._needed]).any(axis=1)
        rows = Rows(cells, y, weights, row, *keys)
        kept = rows.where(keep)
        kept = replace(kept, y=self.target.encode(kept.y, kept.row))
        if not len(numbers) or keep is labelled:
            return kept, None
        skipped = rows.where(labelled & ~keep).among(numbers)
        y, is_known = self.target.codes(skipped.y)
        return kept, replace(skipped, y=y).where(np.ones(len(y), bool) if is_known is None else is_known)


class TargetReader:
    """A block's targets as a family's `y`, with NaN for one that is missing or that the model cannot predict."""

    def __init__(self, table: Table, target: Target) -> None:
        self._cells, self._target = CellReader(table, [target.input]), target

    def __call__(self, block: Block) -> Vector:
        cells = self._cells.cells(block)[:, 0]
        y, is_known = self._target.codes(cells)
        return y if is_known is None else np.where(is_known & ~np.isnan(cells), y, np.nan)


def deciding_inputs(table: Table, inputs: Sequence[Input], complete: bool) -> list[int]:
    """The positions of the inputs that have gaps in the table, and whose gaps drop a row."""
    gapped = {fold(column.name) for column in table.columns.values() if column.missing}
    return [at for at, c in enumerate(inputs) if (complete or not c.imputed) and fold(c.name) in gapped]


def _key(block: Block, name: str | None) -> Vector | None:
    """A column that groups or orders the rows, with minus infinity for a gap."""
    # fmax takes the other operand in place of a NaN.
    return np.fmax(block.cells([name])[:, 0], -np.inf) if name else None
