"""Counts of the rows that can take part in a fit, of their gaps, and of the target's classes."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.tables.table import Block, Table
from linserve.terms.inputs import Input
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.target import Target
from linserve.training.mapping import Mapper

MAX_CLASSES = 20


class Count(Struct, frozen=True):
    """A number of rows, and the first few distinct values of their target."""

    rows: int
    targets: Vector

    def __add__(self, other: "Count") -> "Count":
        return Count(self.rows + other.rows, np.union1d(self.targets, other.targets)[: MAX_CLASSES + 1])


class RowTotals(Struct, frozen=True):
    """`labelled` rows have a target and a positive weight, and `gaps` counts their missing cells in each input.

    `complete` rows also have every input.
    """

    labelled: Count
    complete: Count
    gaps: NDArray[np.int64]

    def __add__(self, other: "RowTotals") -> "RowTotals":
        return RowTotals(self.labelled + other.labelled, self.complete + other.complete, self.gaps + other.gaps)


def labelled_reader(table: Table, inputs: Sequence[Input], target: Target, weights: str | None) -> LabelledRowReader:
    """Reads the labelled rows, gaps and all. The target is left as the table holds it."""
    return LabelledRowReader(table, [replace(column, imputed=True) for column in inputs], target, weights)


def count_rows(
    table: Table, gapped: Sequence[Input], target: Target, weights: str | None, classify: bool, mapper: Mapper
) -> RowTotals:
    """`gapped` are the inputs that have missing cells. The target's values are gathered only to `classify`."""
    column = table.columns[target.name]
    few_values = column.type == "category" or (column.whole and column.high - column.low == 1)
    keeps_all = not (gapped or column.missing or weights or target.exposure)
    if keeps_all and (few_values or not classify):
        everything = Count(table.rows, _few_values(table, target.name, mapper))
        return RowTotals(everything, everything, np.zeros(0, np.int64))
    count = partial(_count_block, labelled_reader(table, gapped, target, weights), classify)
    return reduce(RowTotals.__add__, mapper.map(count, table.blocks, "counting gaps"))


def _few_values(table: Table, name: str, mapper: Mapper) -> Vector:
    column = table.columns[name]
    if not column.boolean:
        return np.arange(len(column.levels), dtype=float) if column.levels else np.array([column.low, column.high])
    # A boolean column has both levels, whether or not both occur.
    values: Vector = np.zeros(0)
    for block in table.blocks:
        if len(values := np.union1d(values, next(mapper.map(partial(_values, name), [block])))) == 2:
            break
    return values


def _values(name: str, block: Block) -> Vector:
    return np.unique(block.cells([name]))


def _count_block(reader: LabelledRowReader, classify: bool, block: Block) -> RowTotals:
    rows = reader(block)
    gaps = np.isnan(rows.cells)
    labelled, complete = (
        Count(len(y), np.unique(y)[: MAX_CLASSES + 1] if classify else np.zeros(0))
        for y in (rows.y, rows.y[~gaps.any(axis=1)])
    )
    return RowTotals(labelled, complete, gaps.sum(axis=0))
