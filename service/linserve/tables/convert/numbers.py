"""A column of texts read as numbers, by the rules of `number_text`."""

import re

import numpy as np
import polars as pl

from linserve.arrays import Vector
from linserve.tables.convert.number_text import BARE, DRESSED, GRAMMARS, PLAIN_SIGNS, TO_FLOAT, ZERO_GROUP
from linserve.tables.convert.times import TIME_LIKE, parse_time
from linserve.tables.convert.units import SECONDS
from linserve.terms.inputs import Mark as Mark

# A number with a decimal part, and one whose mark could also be a thousands separator.
DECIMAL = re.compile(r"[+-]?(?:[0-9]+[.,][0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
DOUBTFUL = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")


class Spellings:
    """Trimmed texts taken apart. `point` and `comma` say under which decimal mark each is a number.

    A `time` is a number of seconds under both.
    """

    def __init__(self, texts: pl.Series) -> None:
        self._seconds = np.full(len(texts), np.nan)
        self.digits, self.units = texts, texts.clear(len(texts))
        if not texts.str.contains(BARE).all():
            self.digits, self.units = _taken_apart(texts)
            self._read_times(texts)
        self.time = ~np.isnan(self._seconds)
        self.point, self.comma = (self.has(GRAMMARS[mark]) | self.time for mark in ".,")
        self.number = self.point | self.comma
        self.either = self.point & self.comma
        if self.either.any():
            self.either &= self.has("[.,]")

    def values(self, mark: Mark | None, zero_groups: bool = False) -> Vector:
        """NaN where a text is not a number under `mark`, or needs a mark and has none.

        With `zero_groups`, the other mark separates thousands even after a zero.
        """
        valid = self.comma if mark == "," else self.point if mark == "." else self.point & self.comma & ~self.either
        if zero_groups:
            valid = valid | self.has(ZERO_GROUP)
        plain = self.digits.str.replace_many(TO_FLOAT[mark or "."]).cast(pl.Float64, strict=False)
        return np.where(self.time, self._seconds, np.where(valid, plain.to_numpy(), np.nan))

    def padded(self) -> np.ndarray:
        """Which are digits behind a leading zero, as codes are."""
        return np.asarray(self.has("^0[0-9]+$") & self.units.is_null().to_numpy())

    def has(self, pattern: str) -> np.ndarray:
        return matches(self.digits, pattern)

    def _read_times(self, texts: pl.Series) -> None:
        if len(rows := np.flatnonzero(matches(texts, TIME_LIKE))):
            self._seconds[rows] = np.array(list(map(parse_time, texts.gather(rows))), np.float64)
            self.units.scatter(np.flatnonzero(~np.isnan(self._seconds)), SECONDS)


def matches(texts: pl.Series, pattern: str) -> np.ndarray:
    return texts.str.contains(pattern).fill_null(False).to_numpy(writable=True)


def _taken_apart(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The signed digits of each text, and its unit. Both are null for other text."""
    parts = texts.str.normalize("NFKC").str.replace_many(PLAIN_SIGNS).str.extract_groups(DRESSED).struct.unnest()
    sign = pl.coalesce("open", "sign").fill_null("")
    sound = (
        (pl.col("open").is_null() | pl.col("sign").is_null())
        & (pl.col("before").is_null() | pl.col("after").is_null())
        & ((sign == "(") == pl.col("close").is_not_null())
    )
    digits = pl.when(sound).then(sign.replace("(", "-") + pl.col("digits"))
    found = parts.select(digits=digits, unit=pl.when(sound).then(pl.coalesce("before", "after")))
    return found["digits"], found["unit"]
