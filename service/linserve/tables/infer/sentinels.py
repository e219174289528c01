"""Numbers such as -999 and dates such as 9999-12-31, which may stand for a missing value and would ruin a fit."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from linserve.arrays import Mask, Matrix
from linserve.errors import Invalid, listed, quoted
from linserve.tables.convert.date_text import EPOCH, iso_days
from linserve.tables.convert.markers import float32_twin
from linserve.tables.extent import Extent, extent_of, merged
from linserve.tables.table import Block, Column, Expected
from linserve.terms.inputs import Input

NINES = [f"{'9' * digits}{end}" for digits in range(1, 10) for end in ("9", "8", "7", "9.9", "9.99", "9.999")]
SIZES = [*NINES, *(digit * count for digit in "78" for count in (3, 4, 5)), "32767", "32768"]
SPELLINGS = ["-9", "-9.9", "-9.99", "-9.999", "65535", "2147483647", "-2147483648", *SIZES, *(f"-{x}" for x in SIZES)]
# Each usual code by its value, in 64 bits and in 32.
CODES = {value: text for text in SPELLINGS for value in (float(text), float32_twin(float(text))) if value is not None}
# Instruments and surveys choose other negative codes too, such as -200 and -1. These count only as a column's lowest.
ROUND_CODES = {-float(n): f"-{n}" for n in (lead * 10**zeros for lead in range(1, 10) for zeros in range(7))}
LOW_CODES = ROUND_CODES | CODES
CODE_VALUES = np.array(sorted(CODES))
# The first and last days of databases, spreadsheets and libraries, and the days that people type for "never".
EARLY_DATES = "0001-01-01 1000-01-01 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1904-01-01 1970-01-01"
LATE_DATES = "2079-06-06 2099-01-01 2099-12-31 2100-01-01 2262-04-11 2999-01-01 2999-12-31 3000-01-01 4712-12-31"
NINES_DATES = "9999-01-01 9999-09-09 9999-12-30 9999-12-31"
DATE_CODES = [iso_days(text) or 0.0 for text in f"{EARLY_DATES} {LATE_DATES} {NINES_DATES}".split()]
# A date code is also at least ten years from the other dates.
FAR_DAYS = 3652
# A code is this many times further from the other values than they are from each other.
FAR = 2
# A round number may well be a value, so it must be in this many rows, among measurements of this many values, and
# this many of their usual steps below them.
ROUND_CODE_ROWS, ROUND_CODE_VARIETY, ROUND_CODE_STEPS = 3, 12, 5
FIRST_ROWS = 1000

MapBlocks = Callable[[Callable[[Block], Any], Sequence[Block]], Iterable[Any]]


class Sentinel(NamedTuple):
    """A value that seems to stand for a missing one. `others` is the range of the column's other values, in words."""

    column: str
    text: str
    rows: int
    others: str


def check_no_sentinels(
    columns: Iterable[Column], types: Mapping[str, Expected], blocks: Sequence[Block], map_blocks: MapBlocks = map
) -> None:
    """Refuse a code that recurs far outside its column. Only the user knows whether it is a gap, a cap or a value.

    A column that `types` gives as a fitted model's input has its markers already.
    """
    suspects = [c for c in columns if c.low in LOW_CODES or c.high in CODES or c.type == "date"]
    if not (suspects := [column for column in suspects if not isinstance(types.get(column.name), Input)]):
        return
    dates = _find_dates(suspects, blocks, map_blocks)
    far = _find_numbers(suspects, blocks, map_blocks) + dates
    # One row is enough where the same code, or the same column, has more.
    found = [one for one in far if sum(s.rows for s in far if one.text == s.text or one.column == s.column) > 1]
    if not found:
        return
    first, *others = found
    name, rows = first.column, f"{first.rows:,} {'row' if first.rows == 1 else 'rows'}"
    more = f" So are {listed(f'{each.column}={each.text}' for each in others)}." if others else ""
    message = (
        f"{quoted(name)} is {first.text} in {rows}, far outside its other values ({first.others})."
        f"{more} If that means missing, set missing_values to {','.join(dict.fromkeys(each.text for each in found))}, "
        f"or to {quoted(f'{name}={first.text}')} for one column alone. If it is real, list {quoted(f'{name}=none')}."
    )
    raise Invalid(message, "ambiguous_date" if first in dates else "ambiguous_number", column=name)


def _find_numbers(columns: Collection[Column], blocks: Sequence[Block], map_blocks: MapBlocks) -> list[Sentinel]:
    """Only a column that ends in a code, and whose first rows do not come near it, is looked through."""
    if not (numbers := [c for c in columns if c.type == "number" and _has_room_for_a_code(c)]):
        return []
    ((first, varieties),) = map_blocks(partial(_first_rows_apart, numbers), blocks[:1])
    suspects = [
        (column, variety)
        for column, low, high, variety in zip(numbers, first.low, first.high, varieties, strict=True)
        if (not low < high and (column.low in CODES or column.high in CODES))
        or any(_is_far(end, low, high, variety) for end in (column.low, column.high) if end in LOW_CODES)
    ]
    if not suspects:
        return []
    extents, counts = zip(*map_blocks(partial(_apart, [column for column, _ in suspects]), blocks), strict=True)
    rest, found = merged(extents), []
    for (index, text), rows in sorted(sum(counts, Counter[tuple[int, str]]()).items()):
        (column, variety), low, high = suspects[index], float(rest.low[index]), float(rest.high[index])
        recurs = float(text) in CODES or rows >= ROUND_CODE_ROWS
        if recurs and low < high and _is_far(float(text), low, high, variety) and not _is_price(text, low, high):
            found.append(Sentinel(column.name, text, rows, f"{low:g} to {high:g}"))
    return found


def _find_dates(columns: Collection[Column], blocks: Sequence[Block], map_blocks: MapBlocks) -> list[Sentinel]:
    """Only a column that ends in a code is looked through."""
    names = [c.name for c in columns if c.type == "date" and _is_date_code(np.array([c.low, c.high])).any()]
    if not names:
        return []
    extents, counts = zip(*map_blocks(partial(_dates_apart, names), blocks), strict=True)
    rest, found = merged(extents), []
    for (index, days), rows in sorted(sum(counts, Counter[tuple[int, float]]()).items()):
        low, high = float(rest.low[index]), float(rest.high[index])
        if low < high and max(low - days, days - high) > max(FAR * (high - low), FAR_DAYS):
            found.append(Sentinel(names[index], _iso(days), rows, f"{_iso(low // 1)} to {_iso(high // 1)}"))
    return found


def _is_date_code(days: np.ndarray) -> np.ndarray:
    """At any time of day. The last microseconds of the year 9999 round up to the day after."""
    return np.isin(np.floor(np.minimum(days, DATE_CODES[-1])), DATE_CODES)


def _dates_apart(names: Sequence[str], block: Block) -> tuple[Extent, Counter[tuple[int, float]]]:
    """As `_apart`, with each code as its days, rounded down to the second."""
    cells = block.cells(names)
    is_code = _is_date_code(cells)
    seconds = np.minimum(np.floor(cells[is_code] * 86400 + 1e-4), DATE_CODES[-1] * 86400 + 86399)
    codes = Counter(zip(is_code.nonzero()[1].tolist(), (seconds / 86400).tolist(), strict=True))
    return extent_of(np.where(is_code, np.nan, cells)), codes


def _iso(days: float) -> str:
    moment = EPOCH.replace(tzinfo=None) + timedelta(seconds=max(round(days * 86400), round(DATE_CODES[0] * 86400)))
    return moment.isoformat().removesuffix("T00:00:00")


def _has_room_for_a_code(column: Column) -> bool:
    """A few whole numbers, such as -1, 0 and 1, have none for a round one."""
    is_scale = column.whole and column.high - column.low < ROUND_CODE_VARIETY
    return not is_scale or column.low in CODES or column.high in CODES


def _first_rows_apart(columns: Sequence[Column], block: Block) -> tuple[Extent, list[int]]:
    """The extent of the values that are not codes, and how many different ones each column has."""
    cells = block.cells([column.name for column in columns])[:FIRST_ROWS]
    others = np.where(_is_code(columns, cells), np.nan, cells)
    return extent_of(others), (1 + (np.diff(np.sort(others, axis=0), axis=0) > 0).sum(axis=0)).tolist()


def _apart(columns: Sequence[Column], block: Block) -> tuple[Extent, Counter[tuple[int, str]]]:
    """The extent of the values that are not codes, and how often each column holds each code."""
    cells = block.cells([column.name for column in columns])
    is_code = _is_code(columns, cells)
    texts = map(LOW_CODES.__getitem__, cells[is_code].tolist())
    return extent_of(np.where(is_code, np.nan, cells)), Counter(zip(is_code.nonzero()[1].tolist(), texts, strict=True))


def _is_code(columns: Sequence[Column], cells: Matrix) -> Mask:
    lowest = [column.low if column.low in ROUND_CODES else np.nan for column in columns]
    return np.asarray((cells == lowest) | (CODE_VALUES.take(CODE_VALUES.searchsorted(cells), mode="clip") == cells))


def _is_far(value: float, low: float, high: float, variety: int) -> bool:
    """Whether a code lies too far from a `variety` of values, from `low` to `high`, to be one of them."""
    if value > 0:
        return value - high > FAR * (high - low) and value > (FAR + 1) * high
    if value not in CODES and (variety < ROUND_CODE_VARIETY or low - value < ROUND_CODE_STEPS * (high - low) / variety):
        return False
    return low >= 0 or (low - value > FAR * (high - low) and value < (FAR + 1) * low)


def _is_price(text: str, low: float, high: float) -> bool:
    """Prices end in nines too, but then so do the other values. Years do only by chance."""
    ends_in_nine = all(f"{end:g}".endswith("9") for end in (low, high))
    return ends_in_nine and low < 1900 and not text.startswith("-")
