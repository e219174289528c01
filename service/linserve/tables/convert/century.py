"""Which century a two-digit year is in. A `start` such as 1930 makes 30 to 99 and 00 to 29 the years 1930 to 2029."""

from collections.abc import Collection
from datetime import date

import numpy as np

from linserve.arrays import Vector

# The parsers' own window, and that of an input that records no other.
USUAL_START = 1970
# Dates from this year on leave room enough in the usual window for earlier ones.
RECENT = 1990
# Years that centre this far ahead of today may as well be a century back, like due dates and birthdays.
UNCLEAR_AHEAD = (5, 20)


def find_century_start(years: Collection[int], this_year: int | None = None) -> int | None:
    """The start that suits a column's two-digit years; None when two readings are about as likely.

    The years lie on a circle, which is cut at today unless that tears a run of them apart, and else at the widest gap.
    """
    now = this_year or date.today().year
    past = sorted(now - (now - year) % 100 for year in years)
    gaps = np.diff(past, prepend=past[-1] - 100)
    cut = 0 if 3 * gaps[0] >= gaps.max() else int(gaps.argmax())
    first, last = past[cut], past[cut - 1] + 100 * (cut > 0)
    if now - 100 + UNCLEAR_AHEAD[0] >= (first + last) / 2:
        first, last = first + 100, last + 100
    ahead = ((first + last) / 2 - now) % 100
    if UNCLEAR_AHEAD[0] < ahead <= UNCLEAR_AHEAD[1]:
        return None
    if (first + last) / 2 > now + UNCLEAR_AHEAD[1]:
        first, last = first - 100, last - 100
    return USUAL_START if first >= RECENT and last < USUAL_START + 100 else start_around(first, last)


def start_around(first: int, last: int) -> int:
    """The start of the hundred years that centre on these, or that end with them if they span more."""
    return max((first + last + 1) // 2 - 50, last - 99)


def years_of(days: Vector) -> np.ndarray:
    return np.floor(days).astype("M8[D]").astype("M8[Y]").astype(np.int64) + 1970


def in_century(days: Vector, start: int) -> Vector:
    """Dates moved by whole centuries into the hundred years from `start`. None may be missing."""
    years, months = years_of(days), np.floor(days).astype("M8[D]").astype("M8[M]")
    moved = months + (12 * (start + (years - start) % 100 - years)).astype("m8[M]")
    return np.asarray(days + (moved.astype("M8[D]") - months.astype("M8[D]")).astype(np.float64))
