"""How numbers are written: either decimal mark, thousands separators, a currency or a unit.

The patterns mean the same to Python and to polars. `parse_number` reads one text with them, and needs no polars;
`numbers.Spellings` reads a column.
"""

import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from linserve.tables.convert.times import parse_time
from linserve.tables.convert.units import SECONDS
from linserve.terms.inputs import Mark

MARKS: tuple[Mark, ...] = (".", ",")
# Applied after NFKC, which turns full-width digits and no-break spaces into plain ones.
PLAIN_SIGNS = {"−": "-", "–": "-", "’": "'"}

CODES = "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|RUB|KRW|ZAR|SGD|HKD"
CURRENCY = rf"(?:[A-Z]{{0,2}}[$¢-¥֏؋৳฿៛\u20a0-\u20c0]|{CODES}|Rs\.?|Rp|kr\.?)"
DIGITS = r"[.,]?[0-9](?:[0-9.,' ]*[0-9])?[.,]?(?:[eE][+-]?[0-9]+)?"
# Letters of any script, and signs such as $, % and °, but no punctuation or operator.
LETTER = r"[A-Za-z$%‰¢-¥°À-ÖØ-öø-\u1fff\u20a0-\u214f\u2600-\u27bf\u3040-\ud7ff]"
WORD = rf"{LETTER}(?:{LETTER}|[/·^.]){{0,15}}[23]?(?:/[0-9]{{0,3}}{LETTER}{{1,6}}[23]?)?\.?"
UNIT = rf"{WORD}(?: {WORD}){{0,2}}"
BARE = rf"^[+-]?{DIGITS}$"
DRESSED = (
    rf"^(?P<open>[(+-])? ?(?P<before>{CURRENCY})? ?(?P<sign>[(+-])?"
    rf"(?P<digits>{DIGITS}) ?(?P<after>{UNIT})?(?P<close>\))?$"
)
# Where these are written, the decimal mark is a point.
POINT_CURRENCIES = frozenset({"$", "US$", "£", "¥", "₹", "USD", "GBP"})
# 0,750 is three quarters, except in a column whose commas are known to separate thousands.
ZERO_GROUP = r"^[+-]?0[.,][0-9]{3}$"
# No number is this long, and the limit bounds the time that a pattern takes.
LONGEST = 1000


def _grammar(mark: str, group: str) -> str:
    """Whole digits come plain, in threes, or in the Indian twos."""
    threes = "|".join(rf"[1-9][0-9]{{0,2}}(?:{each}[0-9]{{3}})+" for each in (group, " ", "'"))
    whole = (
        rf"(?:[0-9]+|{threes}|[1-9][0-9]?(?:,[0-9]{{2}})+{group}[0-9]{{3}})" if group == "," else f"(?:[0-9]+|{threes})"
    )
    return rf"^[+-]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][+-]?[0-9]+)?$"


GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}
# What turns digits under each decimal mark into a float's own spelling.
TO_FLOAT = {".": {" ": "", "'": "", ",": ""}, ",": {" ": "", "'": "", ".": "", ",": "."}}


class Number(NamedTuple):
    """A text parsed as a number.

    `values` has the number under each decimal mark that reads it. A time has no `digits`.
    """

    values: dict[Mark, float]
    unit: str | None
    digits: str


def parse_number(text: str) -> Number | None:
    """A trimmed text as a number or a time, if it is one."""
    if (seconds := parse_time(text)) is not None:
        return Number(dict.fromkeys(MARKS, seconds), SECONDS, "")
    if len(text) > LONGEST:
        return None
    match = re.fullmatch(DRESSED, unicodedata.normalize("NFKC", text).translate(str.maketrans(PLAIN_SIGNS)))
    if match is None or (match["open"] and match["sign"]) or (match["before"] and match["after"]):
        return None
    sign = match["open"] or match["sign"] or ""
    # Accountants put a negative amount in brackets.
    if (sign == "(") != bool(match["close"]):
        return None
    digits = sign.replace("(", "-") + match["digits"]
    values = {mark: to_float(digits, mark) for mark in MARKS if re.match(GRAMMARS[mark], digits)}
    return Number(values, match["before"] or match["after"], digits) if values else None


def to_float(digits: str, mark: Mark) -> float:
    return float(digits.translate(str.maketrans(TO_FLOAT[mark])))


def as_fraction(percent: float) -> float:
    """By moving the decimal point, since dividing would not give the same float as writing the fraction."""
    return float(Decimal(repr(percent)).scaleb(-2))


def is_currency(unit: str | None) -> bool:
    """People leave a currency off some amounts. A bare number among other units may well be in another one."""
    return unit is not None and re.fullmatch(CURRENCY, unit) is not None
