"""A closing row of totals is not an observation, and its size would let it dominate a fit."""

import math
import re
from collections.abc import Iterable

import numpy as np
import polars as pl

from linserve.errors import listed
from linserve.tables.parts import columns_of
from linserve.tables.table import Table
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


def check_no_sums(table: Table, names: Iterable[str]) -> None:
    """Refuse a last row that has no such label, but holds the sums of two or more of these columns of numbers."""
    sums = [name for name in names if _ends_in_its_sum(table, name)]
    if len(sums) > 1:
        message = f"this last row holds the totals of {listed(sums)}. Remove it, or move it up if it is real data."
        raise fault_at(table.locate(table.rows - 1), message, "total_row")


def _ends_in_its_sum(table: Table, name: str) -> bool:
    column, last = table.columns[name], table.blocks[-1].cells([name])[-1, 0]
    if last not in (column.low, column.high):
        return False
    total, addends = 0.0, 0
    with np.errstate(all="ignore"):
        for block in table.blocks:
            cells = np.nan_to_num(block.cells([name]))
            total, addends = total + cells.sum(), addends + int(np.count_nonzero(cells))
        return addends > ADDENDS and math.isclose(total - last, last, rel_tol=1e-4)
