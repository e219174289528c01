"""Which rows take part in a fit, and what they hold: gaps, levels and classes."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.tables.table import Block, Table
from linserve.terms.inputs import Input, Vector
from linserve.training.design.rows import RowReader, Rows, Target
from linserve.training.mapping import Mapper

MAX_CLASSES = 20


class Count(Struct, frozen=True):
    """Of some rows: the gaps in each input, the first few values of the target, and which levels occur.

    `occurs` is by the index of the input, and leaves out any that is known to have all its levels.
    """

    rows: int
    gaps: NDArray[np.int64]
    occurs: dict[int, NDArray[np.bool_]]
    targets: Vector

    def __add__(self, other: "Count") -> "Count":
        occurs = {index: ours | other.occurs[index] for index, ours in self.occurs.items()}
        targets = np.union1d(self.targets, other.targets)[: MAX_CLASSES + 1]
        return Count(self.rows + other.rows, self.gaps + other.gaps, occurs, targets)


class Census(Struct, frozen=True):
    """`labelled` rows have a target and a positive weight; `complete` ones also have every input."""

    labelled: Count
    complete: Count


def take_census(
    table: Table, inputs: Sequence[Input], target: str, weights: str | None, classify: bool, mapper: Mapper
) -> Census:
    """`inputs` carry the table's own levels. The target's values are gathered only to `classify`."""
    column = table.columns[target]
    few_values = column.type == "category" or (column.whole and column.high - column.low == 1)
    gapped = {each.name for each in table.columns.values() if each.missing}
    has_gaps = gapped and (target in gapped or any(c.name in gapped for c in inputs))
    if not has_gaps and weights is None and (few_values or not classify):
        everything = Count(table.rows, np.zeros(len(inputs), np.int64), {}, _few_values(table, target, mapper))
        return Census(everything, everything)
    lenient = [Input(c.name, c.type, c.levels, imputed=True, unit=c.unit) for c in inputs]
    count = partial(_count_block, RowReader(table, lenient, Target(target), weights), inputs, classify)
    counts = mapper.map(count, table.blocks, "counting gaps")
    return reduce(lambda a, b: Census(a.labelled + b.labelled, a.complete + b.complete), counts)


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


def _count_block(reader: RowReader, inputs: Sequence[Input], classify: bool, block: Block) -> Census:
    rows = reader(block)
    gaps = np.isnan(rows.cells)
    everything, complete = np.ones(len(rows), bool), np.logical_not(gaps.any(axis=1))
    return Census(*(_count(rows, gaps, among, inputs, classify) for among in (everything, complete)))


def _count(
    rows: Rows, gaps: NDArray[np.bool_], among: NDArray[np.bool_], inputs: Sequence[Input], classify: bool
) -> Count:
    occurs = {
        i: np.bincount(rows.cells[among & ~gaps[:, i], i].astype(np.intp), minlength=len(column.levels)) > 0
        for i, column in enumerate(inputs)
        if column.type == "category"
    }
    targets = np.unique(rows.y[among])[: MAX_CLASSES + 1] if classify else np.zeros(0)
    return Count(int(among.sum()), gaps[among].sum(axis=0), occurs, targets)
