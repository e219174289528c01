"""A last row that may be an unlabelled total, with too little evidence to skip it or in too long a table to look."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.errors import listed
from linserve.tables.convert.part_executor import PartExecutor
from linserve.tables.formats.layout.agreement import ADDENDS
from linserve.tables.table import Block, Table
from linserve.tables.typed import fault_at

# The total of a long group is this many times the rows just above it, and at most this many times another group's.
OUTSIZED, RELATED = 1000, 50
ROWS_ABOVE = 20


def check_no_sums(table: Table, names: Sequence[str], executor: PartExecutor) -> None:
    """Refuse a last row that sums up the table, or the last of some long groups, in two or more of these columns."""
    ((row, least),) = executor.map_blocks(partial(_last_rows, names), table.blocks[-1:])
    last = {
        name: value
        for name, value, size in zip(names, row.tolist(), least.tolist(), strict=True)
        if (value in (table.columns[name].low, table.columns[name].high) and not abs(value) <= size)
        or abs(value) > OUTSIZED * size > 0
    }
    if len(last) < 2:
        return
    with np.errstate(all="ignore"):
        found = np.sum(list(executor.map_blocks(partial(_sums, last), table.blocks)), axis=0)
    sums = [
        name
        for (name, value), (total, large, count) in zip(last.items(), found.T.tolist(), strict=True)
        # Subtotals add up to the other rows' sum, and with a grand total to twice that.
        if (count > ADDENDS and math.isclose(total - value, value, rel_tol=1e-4))
        or (count > OUTSIZED and any(math.isclose(large, k * (total - large), rel_tol=1e-4) for k in (1, 2)))
    ]
    if len(sums) > 1:
        message = f"this last row holds the totals of {listed(sums)}. Set totals to skip, or to keep if it is data."
        raise fault_at(table.locate(table.rows - 1), message, "total_row")


def _last_rows(names: Sequence[str], block: Block) -> tuple[Vector, Vector]:
    """The last row, and the median size of the rows just above it."""
    cells = block.cells(names)[-ROWS_ABOVE:]
    return np.array(cells[-1]), np.sort(np.abs(cells), axis=0)[(len(cells) - 1) // 2]


def _sums(last: dict[str, float], block: Block) -> Matrix:
    """Each column's sum, the sum of its values that are near the `last` one in size, and its count of values but 0."""
    cells = np.nan_to_num(block.cells(list(last)))
    with np.errstate(all="ignore"):
        is_large = RELATED * np.abs(cells) > np.abs(list(last.values()))
        return np.array([cells.sum(axis=0), cells.sum(axis=0, where=is_large), np.count_nonzero(cells, axis=0)])
