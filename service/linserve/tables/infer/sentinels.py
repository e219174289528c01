"""Numbers such as -999, which may stand for a missing value and would ruin a fit."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from linserve.errors import Invalid, listed, quoted
from linserve.tables.convert.markers import float32_twin
from linserve.tables.convert.part_executor import PartExecutor
from linserve.tables.extent import Extent, extent_of, merged
from linserve.tables.table import Block, Column

NINES = [f"{'9' * digits}{end}" for digits in range(1, 10) for end in ("9", "8", "7", "9.9", "9.99", "9.999")]
SIZES = [*NINES, *(digit * count for digit in "78" for count in (3, 4, 5)), "32767", "32768"]
SPELLINGS = ["-9", "-9.9", "-9.99", "-9.999", "65535", "2147483647", "-2147483648", *SIZES, *(f"-{x}" for x in SIZES)]
# Each usual code by its value, in 64 bits and in 32.
CODES = {value: text for text in SPELLINGS for value in (float(text), float32_twin(float(text))) if value is not None}
# A code is this many times further from the other values than they are from each other.
FAR = 2
FIRST_ROWS = 1000


class Sentinel(NamedTuple):
    """A number that seems to stand for a missing value. `low` and `high` bound the column's other values."""

    column: str
    text: str
    rows: int
    low: float
    high: float


def check_no_sentinels(columns: Collection[Column], blocks: Sequence[Block], executor: PartExecutor) -> None:
    """Refuse a code that recurs far outside its column. Only the user knows whether it is a gap, a cap or a value."""
    if not (found := _find(columns, blocks, executor)):
        return
    first, *others = found
    name, rows = first.column, f"{first.rows:,} {'row' if first.rows == 1 else 'rows'}"
    more = f" So are {listed(f'{each.column}={each.text}' for each in others)}." if others else ""
    message = (
        f"{quoted(name)} is {first.text} in {rows}, far outside its other values ({first.low:g} to {first.high:g})."
        f"{more} If that means missing, set missing_values to {','.join(dict.fromkeys(each.text for each in found))}, "
        f"or to {quoted(f'{name}={first.text}')} for one column alone. If it is real, list {quoted(f'{name}=none')}."
    )
    raise Invalid(message, "ambiguous_number", column=name)


def _find(columns: Collection[Column], blocks: Sequence[Block], executor: PartExecutor) -> list[Sentinel]:
    """Only a column that ends in a code, and whose first rows do not come near it, is looked through."""
    suspects = [c for c in columns if c.type == "number" and (c.low in CODES or c.high in CODES)]
    if not suspects:
        return []
    ((first, _),) = executor.map_blocks(partial(_apart, [c.name for c in suspects], rows=FIRST_ROWS), blocks[:1])
    names = [
        column.name
        for column, low, high in zip(suspects, first.low, first.high, strict=True)
        if not low < high or any(_is_far(end, low, high) for end in (column.low, column.high) if end in CODES)
    ]
    if not names:
        return []
    extents, counts = zip(*executor.map_blocks(partial(_apart, names), blocks), strict=True)
    rest, cells = merged(extents), sum(counts, Counter[tuple[int, str]]())
    found = [
        Sentinel(names[index], text, rows, float(rest.low[index]), float(rest.high[index]))
        for (index, text), rows in sorted(cells.items())
    ]
    far = [s for s in found if s.low < s.high and _is_far(float(s.text), s.low, s.high) and not _is_price(s)]
    # One row is enough where the same code, or the same column, has more.
    return [one for one in far if sum(s.rows for s in far if one.text == s.text or one.column == s.column) > 1]


def _apart(names: Sequence[str], block: Block, rows: int | None = None) -> tuple[Extent, Counter[tuple[int, str]]]:
    """The extent of the values that are not codes, and how often each column holds each code."""
    cells = block.cells(names)[:rows]
    is_code = np.isin(cells, list(CODES))
    codes = Counter(zip(is_code.nonzero()[1].tolist(), map(CODES.__getitem__, cells[is_code].tolist()), strict=True))
    return extent_of(np.where(is_code, np.nan, cells)), codes


def _is_far(value: float, low: float, high: float) -> bool:
    if value < 0:
        return low >= 0 or (low - value > FAR * (high - low) and value < (FAR + 1) * low)
    return value - high > FAR * (high - low) and value > (FAR + 1) * high


def _is_price(sentinel: Sentinel) -> bool:
    """Prices end in nines too, but then so do the other values. Years do only by chance."""
    ends_in_nine = all(f"{end:g}".endswith("9") for end in (sentinel.low, sentinel.high))
    return ends_in_nine and sentinel.low < 1900 and not sentinel.text.startswith("-")
