"""A last row that may be an unlabelled total, with too little evidence to skip it or in too long a table to look."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.errors import listed
from linserve.tables.convert.part_executor import PartExecutor
from linserve.tables.formats.layout.sums import ADDENDS
from linserve.tables.table import Block, Table
from linserve.tables.typed import fault_at


def check_no_sums(table: Table, names: Sequence[str], executor: PartExecutor) -> None:
    """Refuse a last row that holds the sums of two or more of these columns of numbers."""
    (row,) = executor.map_blocks(partial(_last_row, names), table.blocks[-1:])
    columns = [table.columns[name] for name in names]
    last = {c.name: value for c, value in zip(columns, row, strict=True) if value in (c.low, c.high)}
    if len(last) < 2:
        return
    with np.errstate(all="ignore"):
        totals, addends = np.sum(list(executor.map_blocks(partial(_sums, list(last)), table.blocks)), axis=0)
        sums = [
            name
            for (name, value), total, count in zip(last.items(), totals, addends, strict=True)
            if count > ADDENDS and math.isclose(total - value, value, rel_tol=1e-4)
        ]
    if len(sums) > 1:
        message = (
            f"this last row holds the totals of {listed(sums)}. Set totals to skip, or to keep if it is real data."
        )
        raise fault_at(table.locate(table.rows - 1), message, "total_row")


def _last_row(names: Sequence[str], block: Block) -> Vector:
    return np.array(block.cells(names)[-1])


def _sums(names: Sequence[str], block: Block) -> Matrix:
    """Each column's sum, above its count of values other than 0."""
    cells = np.nan_to_num(block.cells(names))
    with np.errstate(all="ignore"):
        return np.array([cells.sum(axis=0), np.count_nonzero(cells, axis=0)])
