"""A closing row of totals is not an observation, and its size would let it dominate a fit."""

import math
import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from linserve.arrays import Matrix, Vector
from linserve.errors import listed
from linserve.tables.formats.parts import columns_of
from linserve.tables.holding import Holder
from linserve.tables.table import Block, Table
from linserve.tables.typed import fault_at

TOTAL = re.compile(
    r"\s*(grand |sub)?(totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|итого|всего|合计|总计|合計|합계) ?:?\s*",
    re.IGNORECASE,
)
LABEL_COLUMNS = 16
# With fewer values than this, a last one that equals their sum may be chance.
ADDENDS = 5


def total_labels(frame: pl.DataFrame) -> set[str]:
    """The words for a total in a frame's leading columns."""
    texts = (series for series in columns_of(frame[:, :LABEL_COLUMNS]).values() if series.dtype == pl.String)
    return {text for series in texts for text in series.drop_nulls().unique().to_list() if TOTAL.fullmatch(text)}


def check_no_sums(table: Table, names: Sequence[str], holder: Holder) -> None:
    """Refuse a last row that has no such label, but holds the sums of two or more of these columns of numbers."""
    (row,) = holder.map_blocks(partial(_last_row, names), table.blocks[-1:])
    columns = [table.columns[name] for name in names]
    last = {c.name: value for c, value in zip(columns, row, strict=True) if value in (c.low, c.high)}
    if len(last) < 2:
        return
    with np.errstate(all="ignore"):
        totals, addends = np.sum(list(holder.map_blocks(partial(_sums, list(last)), table.blocks)), axis=0)
        sums = [
            name
            for (name, value), total, count in zip(last.items(), totals, addends, strict=True)
            if count > ADDENDS and math.isclose(total - value, value, rel_tol=1e-4)
        ]
    if len(sums) > 1:
        message = f"this last row holds the totals of {listed(sums)}. Remove it, or move it up if it is real data."
        raise fault_at(table.locate(table.rows - 1), message, "total_row")


def _last_row(names: Sequence[str], block: Block) -> Vector:
    return np.array(block.cells(names)[-1])


def _sums(names: Sequence[str], block: Block) -> Matrix:
    """Each column's sum, above its count of values other than 0."""
    cells = np.nan_to_num(block.cells(names))
    with np.errstate(all="ignore"):
        return np.array([cells.sum(axis=0), np.count_nonzero(cells, axis=0)])
