"""The ways a cell says that its value is missing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from linserve.features.inputs import Vector
from linserve.features.levels import NUMBER

if TYPE_CHECKING:
    import polars as pl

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

    def blank(self, trimmed: "pl.Series") -> np.ndarray:
        """Which texts are empty, or one of the user's markers."""
        if not self.words:
            return (trimmed == "").to_numpy()
        by_value = np.isin(trimmed.cast(float, strict=False).to_numpy(), self.numbers)
        return np.asarray(_among(trimmed, self.words | {""}) | by_value)

    def cleared(self, values: Vector) -> Vector:
        """`values` with NaN for each marker; the same array when it has none."""
        if self.numbers and (marked := np.isin(values, self.numbers)).any():
            return np.where(marked, np.nan, values)
        return values


def standard_markers(trimmed: "pl.Series") -> np.ndarray:
    """Which texts are missing in a column of numbers or dates, or in the target."""
    return _among(trimmed, STANDARD)


def _among(texts: "pl.Series", words: frozenset[str] | set[str]) -> np.ndarray:
    return texts.str.to_lowercase().is_in(list(words)).to_numpy()
