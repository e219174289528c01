"""Which spellings are one level of a category, and which level a value means."""

import re
from collections.abc import Callable, Hashable, Sequence
from datetime import datetime
from decimal import Decimal
from unicodedata import normalize

import numpy as np

from linserve.arrays import Vector
from linserve.terms.inputs import UNSEEN

BOOLEAN_LEVELS = ("false", "true")
# How a level that the model does not know is written in replies and records.
UNSEEN_LEVEL = "(unseen)"
# Short enough to pass for codes, but "No" and "no" in one column are never two things.
SHORT_WORDS = frozenset({"no", "ok"})
# Full-width Latin letters and half-width katakana. Other compatibility forms, such as ², mean something of their own.
OTHER_WIDTH = re.compile(r"[\u3000\uff00-\uffef]+")
# As in "Lyon." and "Dr.", but not in a code such as "A." or "1.".
CLOSING_MARK = re.compile(r"(?<=[^\W\d_]{2})[.,;。]$")
NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]{1,4})?")


def level_key(text: str) -> str:
    """The key under which spellings are one level: whatever their case, width, spacing and closing punctuation."""
    narrow = text if text.isascii() else OTHER_WIDTH.sub(lambda run: normalize("NFKC", run[0]), text)
    return _caseless(CLOSING_MARK.sub("", " ".join(narrow.split())))


def _caseless(text: str) -> str:
    """Trimmed, and caseless unless a code of one or two letters."""
    trimmed = normalize("NFC", text).strip()
    folded = trimmed.casefold()
    if folded == trimmed or folded in SHORT_WORDS or sum(map(str.isalpha, trimmed)) > 2:
        return folded
    return trimmed


class LevelMatcher:
    """Finds a value's level: exactly, then ignoring case, then by `level_key`, then by numeric value.

    A value that fits two levels equally well, as 1 fits "01" and "001", matches neither.
    """

    def __init__(self, levels: Sequence[str]) -> None:
        self.exact = {level: code for code, level in enumerate(levels)}
        self._by_case = _index(levels, _caseless)
        self._by_key = _index(levels, level_key)
        self._by_value = _index(("0", "1") if tuple(levels) == BOOLEAN_LEVELS else levels, _numeric_value)

    def code(self, value: object) -> int | None:
        """The index of the level that `value` (text, a number or a boolean) means, if there is one."""
        text = spelled(value)
        code = self.exact.get(text)
        if code is None:
            code = self.exact.get(text.strip())
        if code is None:
            code = self._by_case.get(_caseless(text))
        if code is None:
            code = self._by_key.get(level_key(text))
        if code is None:
            code = self._by_value.get(_numeric_value(text))
        if code is None and isinstance(value, datetime):
            code = self.exact.get(value.isoformat().removesuffix("T00:00:00"))
        return code


class Recoding:
    """Turns cells that index `levels` into cells that index `onto`, with UNSEEN for a level that it lacks."""

    def __init__(self, levels: Sequence[str], onto: Sequence[str]) -> None:
        codes = (UNSEEN if code is None else code for code in map(LevelMatcher(onto).code, levels))
        # From the end, a gap is looked up at -2 and UNSEEN at its own value, -1.
        self._codes = np.array([*codes, np.nan, UNSEEN])

    def __call__(self, cells: Vector) -> Vector:
        return self._codes[np.nan_to_num(cells, nan=-2).astype(np.intp)]


def _index(levels: Sequence[str], key_of: Callable[[str], Hashable]) -> dict[Hashable, int | None]:
    index: dict[Hashable, int | None] = {}
    for code, level in enumerate(levels):
        if (key := key_of(level)) is not None:
            index[key] = None if key in index else code
    return index


def _numeric_value(text: str) -> Decimal | None:
    # Not a float, which would merge long codes that differ in their last digits.
    return Decimal(text) if NUMBER.fullmatch(text := text.strip()) else None


def spelled(value: object) -> str:
    """A value as a level spells it: true for True, and 3 for 3.0."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return BOOLEAN_LEVELS[bool(value)]
    return str(value).removesuffix(".0")
