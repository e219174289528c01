"""Whether a time with two fields, such as 03:45, is hours and minutes or minutes and seconds."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from linserve.errors import Invalid, quoted
from linserve.tables.infer.usable import words_of
from linserve.terms.names import fold

TimeFormat = Literal["hh:mm", "mm:ss"]
TIME_FORMATS: dict[str, TimeFormat] = {"hh:mm": "hh:mm", "h:mm": "hh:mm", "mm:ss": "mm:ss", "m:ss": "mm:ss"}

HOURS_WORD = re.compile(
    r"(h|hh|hhmm|hr|hour|clock|day|utc|gmt|start|begin|end|open|opening|close|closing|arr|arrival|dep|departure|shift"
    r"|sunrise|sunset|wake|bed|bedtime|sleep|uhrzeit|heure|hora)s?"
)
STOPWATCH_WORD = re.compile(r"(ss|mmss|sec|second|lap|pace|split|race|song|track|mile|[0-9]+(k|km|m))s?")


def given_time_format(name: str, entries: Sequence[str]) -> TimeFormat | None:
    """What the option `time_format` says of a column. An entry for that column wins, and then a later one."""
    by_column: dict[str, TimeFormat] = {}
    for entry in entries:
        column, _, spelling = entry.rpartition("=")
        if (time_format := TIME_FORMATS.get(fold(spelling))) is None:
            message = f"time_format cannot be {quoted(entry)}. It takes hh:mm or mm:ss, or lap=mm:ss for one column."
            raise Invalid(message, "invalid_option", option="time_format")
        by_column[fold(column)] = time_format
    return by_column.get(fold(name)) or by_column.get("")


def shows_hours(name: str, counts: Counter[str]) -> bool:
    """Whether a column's name, or else the `counts` of its profile, leave little doubt of hours and minutes.

    Times of day are mostly after six, reach the afternoon and never pass midnight. Timetables and timesheets go in
    steps of five minutes.
    """
    words = words_of(name)
    if any(map(STOPWATCH_WORD.fullmatch, words)):
        return False
    is_time_of_day = counts["afternoon"] > 0 and 2 * counts["before_six"] < counts["time"]
    is_time_of_day &= not counts["past_midnight"]
    return any(map(HOURS_WORD.fullmatch, words)) or is_time_of_day or not counts["off_five_minutes"]
