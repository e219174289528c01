"""The ways a cell says that its value is missing."""

from collections.abc import Sequence
from operator import not_

import numpy as np
from numpy.typing import NDArray

from linserve.terms.inputs import Vector
from linserve.terms.levels import NUMBER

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
STANDARD = frozenset({"na", "n/a", "nan", "-nan", "nat", "<na>", "null", "\\n", "?"}).union(
    SPREADSHEET_ERRORS, TRANSLATED_ERRORS
)


class Markers:
    """The user's own `missing_values`, which hold in every column."""

    def __init__(self, given: Sequence[str]) -> None:
        self.words = {marker.strip().lower() for marker in given}
        self.numbers = [float(word) for word in self.words if NUMBER.fullmatch(word) or word.lstrip("+-") == "inf"]

    def blank(self, texts: Sequence[str]) -> NDArray[np.bool_]:
        """Which trimmed texts are empty, or one of the user's markers."""
        return np.fromiter(map(self._marks if self.words else not_, texts), bool, len(texts))

    def _marks(self, text: str) -> bool:
        return not text or text.lower() in self.words or bool(NUMBER.fullmatch(text) and float(text) in self.numbers)

    def cleared(self, values: Vector) -> Vector:
        """`values` with NaN for each marker; the same array when it has none."""
        if self.numbers and (marked := np.isin(values, self.numbers)).any():
            return np.where(marked, np.nan, values)
        return values


def standard_markers(texts: Sequence[str]) -> NDArray[np.bool_]:
    """Which trimmed texts are missing in a column of numbers or dates, or in the target."""
    return np.fromiter(map(STANDARD.__contains__, map(str.lower, texts)), bool, len(texts))
