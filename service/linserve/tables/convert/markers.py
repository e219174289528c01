"""The ways a cell says that its value is missing."""

from collections import defaultdict
from collections.abc import Sequence
from operator import not_

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.tables.convert.date_text import iso_days
from linserve.terms.levels import NUMBER
from linserve.terms.names import fold

SPREADSHEET_ERRORS = (
    "#n/a",
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
    "#null!",
    "#spill!",
    "#calc!",
    "#error!",
)
TRANSLATED_ERRORS = ("#nv", "#wert!", "#bezug!", "#zahl!", "#valeur!", "#n/d", "#¡div/0!", "#¡valor!", "#н/д")
# As SAS, Stata and statistical offices write a gap. One dash is not among them, since in accounts it is a zero.
SIGNS = (".", "..", "...", "…", ":", "--", "---")
STANDARD = frozenset({"na", "n/a", "n.a.", "nan", "-nan", "nat", "<na>", "null", "\\n", "?"}).union(
    SIGNS, SPREADSHEET_ERRORS, TRANSLATED_ERRORS
)
# In days. The last moment of a day is written with any number of decimals.
A_SECOND = 1.001 / 86400


class Markers:
    """The user's own `missing_values`. Each holds in every column, but one such as `wind=-999` only in that one.

    With `marks_dates`, an ISO date matches by value, to the second, however a cell spells or stores it.
    """

    def __init__(self, given: Sequence[str], marks_dates: bool = True) -> None:
        self._given, self._marks_dates = given, marks_dates
        self.words = {marker.strip().lower() for marker in given}
        numbers = [float(word) for word in self.words if NUMBER.fullmatch(word) or word.lstrip("+-") == "inf"]
        self.numbers = [*numbers, *(twin for number in numbers if (twin := float32_twin(number)) is not None)]
        texts = [word.upper() for word in self.words if marks_dates and not NUMBER.fullmatch(word)]
        self.dates = [days for text in texts if (days := iso_days(text)) is not None]
        self.by_column: dict[str, list[str]] = defaultdict(list)
        for name, _, marker in (marker.rpartition("=") for marker in given):
            if name:
                self.by_column[fold(name)].append(marker)

    def of(self, column: str) -> "Markers":
        """Those that hold in this column."""
        own = self.by_column and self.by_column.get(fold(column))
        return Markers([*self._given, *own], self._marks_dates) if own else self

    def blank(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Which trimmed texts are empty, or one of the user's markers."""
        return np.fromiter(map(self.marks if self.words else not_, texts), bool, len(texts))

    def marks(self, text: str) -> bool:
        return not text or text.lower() in self.words or bool(NUMBER.fullmatch(text) and float(text) in self.numbers)

    def cleared(self, values: Vector) -> Vector:
        """`values` with NaN for each marker; the same array when it has none."""
        if self.numbers and (marked := np.isin(values, self.numbers)).any():
            return np.where(marked, np.nan, values)
        return values

    def cleared_dates(self, days: Vector) -> Vector:
        """`days` with NaN for each marker."""
        for marker in self.dates:
            days = np.where(np.abs(days - marker) < A_SECOND, np.nan, days)
        return days


def float32_twin(number: float) -> float | None:
    """What a number becomes in 32 bits, as -999.9 becomes -999.9000244140625, unless someone might write that."""
    with np.errstate(over="ignore"):
        twin = float(np.float32(number))
    return None if float(f"{twin:.10g}") == twin else twin


def standard_markers(texts: Sequence[str]) -> NDArray[np.bool_]:
    """Which trimmed texts are missing in a column of numbers or dates, or in the target."""
    return np.fromiter(map(STANDARD.__contains__, map(str.lower, texts)), bool, len(texts))
