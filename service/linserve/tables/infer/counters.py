"""Columns that only number the rows, whatever they are called."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from linserve.arrays import Vector
from linserve.tables.infer.usable import words_of
from linserve.tables.table import Column

COUNTER_WORD = re.compile(
    r"(order|instant|obs|observation|rec|record|case|sample|seq|sequence|line|entry|row|rownum|rowno|index|counter|s|sn"
    r"|sno|srno|slno|sr|sl|serial|no|nr|num|number|rank|subject|respondent|participant|patient|person|run)s?"
)
# 1, 2, 3 under such a name is a trend in time, or the settings of an experiment.
QUANTITY_WORD = re.compile(
    r"(t|time|trend|period|second|sec|minute|min|hour|hr|day|week|wk|month|quarter|year|yr|age|step|epoch|iteration"
    r"|cycle|trial|session|round|generation|dose|level|size|length|distance|depth|height|weight|temp|temperature"
    r"|speed|load|degree|angle|count|percent|percentile)s?"
)
# In a smaller table, 1 to n under an unknown name may well be the settings of an experiment.
FEWEST_ROWS = 25


def find_counters(columns: Mapping[str, Column], rows: int, sample: Callable[[str], Vector]) -> list[str]:
    """`columns` are the usable inputs, of which one at least is kept. `sample` gives a column's leading cells."""
    # Rows may have been removed since they were numbered.
    candidates = [c for c in columns.values() if c.whole and not c.missing and rows <= c.high - c.low + 1 <= 2 * rows]
    if rows < 3 or not candidates:
        return []
    dates = [sample(c.name) for c in columns.values() if c.type == "date" and not c.missing and c.low < c.high]
    found = [c.name for c in candidates if c.type == "number" and _is_counter(c, rows, sample(c.name), dates)]
    return found if len(found) < len(columns) else []


def _is_counter(column: Column, rows: int, values: Vector, dates: list[Vector]) -> bool:
    steps = np.diff(values)
    if not ((steps > 0).all() or (steps < 0).all()):
        return False
    is_unbroken = column.high - column.low + 1 == rows
    is_from_one = is_unbroken and column.low in (0, 1)
    # Beside evenly spaced dates it says nothing new, and would take their place.
    if is_from_one and any(np.ptp(np.diff(days)) <= 0.15 * abs(days[1] - days[0]) for days in dates):
        return True
    # R calls a column of row numbers X, but x is a variable.
    words = words_of(column.name)
    if column.name == "x" or any(map(QUANTITY_WORD.fullmatch, words)):
        return False
    if all(map(COUNTER_WORD.fullmatch, words)):
        return is_from_one or rows >= FEWEST_ROWS
    return is_from_one and rows >= FEWEST_ROWS
