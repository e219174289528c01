"""How an export reads a model's inputs, and which of their values it accepts."""

import math
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import reduce
from operator import or_
from typing import NamedTuple

from linserve.expressions import Cell, Expression, apply
from linserve.model.reading.values import level_cell
from linserve.tables.convert.date_text import iso_days
from linserve.tables.convert.markers import Markers
from linserve.terms.inputs import Input
from linserve.terms.levels import BOOLEAN_LEVELS, NUMBER, LevelMatcher

# The commonest of the texts that mean a gap among numbers. The rarer ones give no prediction.
GAP_WORDS = ("", "na", "n/a", "nan", "null", "?")
# DuckDB reads a file's column of these words as booleans, which then print as false and true.
BOOLEAN_WORDS = (("no", "yes"), ("f", "t"))
# Some 27,000 years, within which the calendar's arithmetic is exact.
MOST_DAYS = 1e7
LONGEST_NUMBER = 30


class CheckedInput(NamedTuple):
    """An input's `cell`, and the condition under which the model accepts it."""

    cell: Cell
    is_accepted: Expression


class LevelLookup:
    """The data of a "level" operation, whose value is a category's slot: a level's index, or one more for a gap."""

    def __init__(self, column: Input, markers: Markers) -> None:
        self.column, self._markers, self._matcher = column, markers, LevelMatcher(column.levels)
        self._by_boolean = _levels_by_boolean(column.levels)
        # The text that stands for each slot, unless it means something else, as an imported level that is blank does.
        texts = enumerate([*column.levels, ""][: column.slots])
        self.keys = {slot: text for slot, text in texts if self.slot(text) == slot}
        is_boolean = column.levels == BOOLEAN_LEVELS
        # Texts that may have a meaning, each of which a back end may also try in other cases.
        self.texts = [*column.levels, "", *sorted(markers.words), *(("0", "1", *GAP_WORDS) if is_boolean else ())]
        self.texts += self._by_boolean

    def slot(self, text: str) -> int | None:
        """What the text means to the server; None if it is refused."""
        text = self._by_boolean.get(text.lower(), text)
        is_marker = self._markers.marks(text.strip())
        cell = math.nan if is_marker else level_cell(self._matcher, text, 0, self.column, "average")
        if math.isnan(cell):
            return len(self.column.levels) if self.column.imputed else None
        return int(cell) if cell >= 0 else None

    def slots(self, texts: Iterable[str]) -> dict[str, int]:
        return {text: slot for text in texts if (slot := self.slot(text)) is not None and slot in self.keys}


def _levels_by_boolean(levels: Sequence[str]) -> dict[str, str]:
    """The level that each boolean stands for, if a database may have read the whole column as booleans."""
    spellings = {level.lower(): level for level in levels}
    for words in BOOLEAN_WORDS:
        if len(spellings) == len(levels) and spellings.keys() <= set(words):
            pairs = zip(BOOLEAN_LEVELS, words, strict=True)
            return {boolean: spellings[word] for boolean, word in pairs if word in spellings}
    return {}


def plain_number(text: str) -> str | None:
    """A number as a database prints it, without trailing zeros: 7.5 for 07.50. None if the text is no number."""
    if not NUMBER.fullmatch(text) or len(plain := f"{Decimal(text):f}") > LONGEST_NUMBER:
        return None
    return plain.rstrip("0").rstrip(".") if "." in plain else plain


def read_input(column: Input, markers: Markers, limit: float, has_decimal_comma: bool) -> CheckedInput:
    """A number is accepted while it is smaller than `limit`."""
    name = column.name
    if column.type == "category":
        slot = Expression("level", (), LevelLookup(column, markers))
        return CheckedInput(Cell(slot), apply("is_level", slot))
    if column.type == "date":
        value = Expression("date", (), name).named(f"{name} days")
        marked = [days for word in sorted(markers.words) if (days := iso_days(word)) is not None]
        limit = min(limit, MOST_DAYS)
    else:
        # A database would read the text 1.250 as a little over one.
        value = Expression("number, not text" if has_decimal_comma else "number", (), name).named(name)
        marked = sorted(set(markers.numbers))
    is_usable, is_marker = abs(value) < limit, [_equals(value, number) for number in marked]
    if not column.imputed:
        return CheckedInput(Cell(value), is_usable & ~reduce(or_, is_marker) if marked else is_usable)
    is_blank = Expression("is_blank", (value,), (name, tuple(dict.fromkeys((*GAP_WORDS, *sorted(markers.words))))))
    is_missing = reduce(or_, is_marker, is_blank).named(f"{name} is missing")
    return CheckedInput(Cell(value, is_missing), is_missing | is_usable)


def _equals(value: Expression, number: float) -> Expression:
    if math.isinf(number):
        return value > sys.float_info.max if number > 0 else value < -sys.float_info.max
    return apply("=", value, number)
