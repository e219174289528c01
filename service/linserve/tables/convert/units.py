"""Which spellings are one unit, and which words are known to be units."""

import re
from functools import lru_cache

PERCENT = "%"
# The unit of times of day and durations.
SECONDS = "seconds"
ORDINAL = "th"

PLURAL = re.compile(r"(?<=\w\w)(?:es|en|s|e)$")
SYNONYMS = (
    "second sec s",
    "minute min",
    "hour hr h",
    "day d",
    "week wk",
    "month mo mth",
    "year yr y",
    "foot feet ft",
    "inch in",
    "mile mi",
    "meter metre m",
    "kilometer kilometre km",
    "sqft ft2 squarefeet squarefoot sf",
    "sqm m2 squaremeter squaremetre",
    "gram g gm",
    "kilogram kilo kg",
    "pound lb",
    "ounce oz",
    "liter litre ltr l L",
    "person people",
    "child children",
    "th st nd rd",
)
OTHER_MEASURES = (
    "mm cm nm yd acre ha sqyd m3 cc ml cl gal mg t ton tonne ms mph kmh km/h kmpl km/kg mpg rpm hp bhp ps "
    "W kw kwh Mw V mah hz khz Mhz ghz N pa kpa bar psi cal kcal kj kb Mb gb tb Mp k K M mn bn million billion lakh cr"
)


def _stem(unit: str) -> str:
    letters = re.sub(r"[ .^]", "", unit)
    # Case tells a metre from a million, and milli from mega.
    keeps_case = len(letters) == 1 or (len(letters) <= 3 and letters[:2].lower() in ("mw", "mb", "mp", "mh", "mv"))
    folded = letters[:1] + letters[1:].casefold() if keeps_case else letters.casefold()
    return PLURAL.sub("", folded)


KEYS = {_stem(spelling): _stem(group.split()[0]) for group in SYNONYMS for spelling in group.split()}
MEASURES = {*KEYS.values(), *map(_stem, OTHER_MEASURES.split())} - {ORDINAL}


@lru_cache(maxsize=1024)
def unit_key(unit: str) -> str:
    """What the spellings of one unit share, whatever their number, case, dots, spaces and usual abbreviation."""
    stem = _stem(unit)
    return KEYS.get(stem, stem)


def same_unit(one: str | None, other: str | None) -> bool:
    return one == other or (one is not None and other is not None and unit_key(one) == unit_key(other))


def is_measure(unit: str) -> bool:
    """Whether this is surely a unit, as a symbol or a common measure is. The Story of 2Story is not."""
    return unit_key(unit) in MEASURES or not unit[0].isalpha()
