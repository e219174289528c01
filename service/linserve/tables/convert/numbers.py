"""Numbers as people write them: either decimal mark, thousands separators, a currency or a unit."""

import re
from typing import Literal

import numpy as np
import polars as pl

from linserve.terms.inputs import Vector

Mark = Literal[".", ","]

# A number with a decimal part, and one whose mark could also be a thousands separator.
DECIMAL = re.compile(r"[+-]?(?:[0-9]+[.,][0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?")
DOUBTFUL = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")

CODES = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|KRW|ZAR|SGD|HKD"
CURRENCY = rf"(?:[A-Z]{{0,2}}\p{{Sc}}|{CODES}|Rs\.?|Rp|kr\.?)"
DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][+-]?[0-9]+)?"
UNIT = r"[\p{L}\p{Sc}\p{So}%‰][\p{L}\p{Sc}\p{So}/·^]{0,11}[23]?(?:/\p{L}{1,6}[23]?| ft)?\.?"
BARE = rf"^[+-]?{DIGITS}$"
DRESSED = (
    rf"^(?P<open>[(+-])? ?(?P<before>{CURRENCY})? ?(?P<sign>[(+-])?"
    rf"(?P<digits>{DIGITS}) ?(?P<after>{UNIT})?(?P<close>\))?$"
)
# Where these are written, the decimal mark is a point.
POINT_CURRENCIES = frozenset({"$", "US$", "£", "¥", "₹", "USD", "GBP"})


def _grammar(mark: str, group: str) -> str:
    """Whole digits come plain, in threes, or in the Indian twos."""
    threes = "|".join(rf"[1-9][0-9]{{0,2}}(?:{each}[0-9]{{3}})+" for each in (group, " ", "'"))
    whole = (
        rf"(?:[0-9]+|{threes}|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}})" if group == "," else f"(?:[0-9]+|{threes})"
    )
    return rf"^[+-]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?$"


GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}


class Spellings:
    """Trimmed texts taken apart. `point` and `comma` say under which decimal mark each is a number."""

    def __init__(self, texts: pl.Series) -> None:
        self.digits, self.units = _taken_apart(texts)
        self.point, self.comma = (self.has(GRAMMARS[mark]) for mark in ".,")
        self.number = self.point | self.comma
        self.either = self.point & self.comma
        if self.either.any():
            self.either &= self.has("[.,]")

    def values(self, mark: Mark | None) -> Vector:
        """NaN where a text is not a number under `mark`, or needs a mark and has none."""
        valid = self.comma if mark == "," else self.point if mark == "." else self.point & self.comma & ~self.either
        spelled = {" ": "", "'": ""} | ({".": "", ",": "."} if mark == "," else {",": ""})
        plain = self.digits.str.replace_many(spelled).cast(pl.Float64, strict=False)
        return np.where(valid, plain.to_numpy(), np.nan)

    def padded(self) -> np.ndarray:
        """Which are digits behind a leading zero, as codes are."""
        return np.asarray(self.has("^0[0-9]+$") & self.units.is_null().to_numpy())

    def has(self, pattern: str) -> np.ndarray:
        return self.digits.str.contains(pattern).fill_null(False).to_numpy(writable=True)


def _taken_apart(texts: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The signed digits of each text, and its unit. Both are null for other text."""
    if texts.str.contains(BARE).all():
        return texts, texts.clear(len(texts))
    # NFKC turns full-width digits and no-break spaces into plain ones.
    plain = texts.str.normalize("NFKC").str.replace_many({"−": "-", "–": "-", "’": "'"})
    parts = plain.str.extract_groups(DRESSED).struct.unnest()
    sign = pl.coalesce("open", "sign").fill_null("")
    sound = (
        (pl.col("open").is_null() | pl.col("sign").is_null())
        & (pl.col("before").is_null() | pl.col("after").is_null())
        & ((sign == "(") == pl.col("close").is_not_null())
    )
    # Accountants put a negative amount in brackets.
    digits = pl.when(sound).then(sign.replace("(", "-") + pl.col("digits"))
    found = parts.select(digits=digits, unit=pl.when(sound).then(pl.coalesce("before", "after")))
    return found["digits"], found["unit"]
