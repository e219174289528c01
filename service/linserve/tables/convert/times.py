"""Times of day and durations, read as seconds. A time of day counts from midnight."""

import re

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Vector

HOUR = 3600
# 9:30, 30:02:00.5, 9:30 pm, and a duration as Python and pandas print it: 1 day, 6:00:00.
CLOCK = re.compile(
    r"(?:(?P<days>-?[0-9]{1,6}) days?,? \+?|(?P<minus>-))?"
    r"(?P<hours>[0-9]{1,6}):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9](?:[.,][0-9]{1,9})?))?"
)
HALF_DAY = re.compile(
    r"(?P<hours>0?[1-9]|1[0-2])(?::(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9]))?)? ?(?P<half>[ap])\.?m\.?"
)
# Only seconds have a fraction, so 3:45.2 has no hours.
STOPWATCH = re.compile(r"(?P<minutes>[0-9]{1,3}):(?P<seconds>[0-5][0-9][.,][0-9]{1,9})")
ISO_DURATION = re.compile(
    r"(?P<minus>-)?p(?:(?P<days>[0-9]{1,6})d)?t(?=[0-9])(?:(?P<hours>[0-9]{1,6})h)?(?:(?P<minutes>[0-9]{1,9})m)?"
    r"(?:(?P<seconds>[0-9]{1,12}(?:\.[0-9]{1,9})?)s)?"
)
# Every time matches this, which lets a column pass over other text quickly.
TIME_LIKE = r"(?i)^(?:-?[0-9]+(?::[0-9][0-9]| days?,? | ?[ap]\.?m)|-?p(?:[0-9]+d)?t[0-9])"
# `parse_time` takes these for hours and minutes. They may be minutes and seconds, as beside a race time of 1:02:10.
TWO_FIELDS = r"^[0-9]+:[0-9][0-9]$"
ONE_DIGIT_HOURS = r"^[0-9]:[0-9][0-9]:[0-9.,]+$"


def parse_time(text: str) -> float | None:
    """The seconds that a trimmed text means, if it is a time."""
    text = text.lower().replace("\u202f", " ")
    for pattern in (CLOCK, HALF_DAY, STOPWATCH, ISO_DURATION):
        if match := pattern.fullmatch(text):
            parts = match.groupdict()
            days, hours, minutes = (int(parts.get(name) or 0) for name in ("days", "hours", "minutes"))
            if half := parts.get("half"):
                hours = hours % 12 + 12 * (half == "p")
            total = 60 * (60 * (24 * days + hours) + minutes) + float((parts["seconds"] or "0").replace(",", "."))
            return round(-total if parts.get("minus") else total, 6)
    return None


def is_like_a_lap(seconds: Vector) -> NDArray[np.bool_]:
    """Whether a time is under an hour and not in whole minutes, as only minutes and seconds can write it."""
    return np.asarray((abs(seconds) < HOUR) & (seconds % 60 != 0))


def spell_time(seconds: float) -> str:
    """Seconds as hh:mm:ss, with any fraction. The hours may pass 24."""
    whole, microseconds = divmod(round(abs(seconds) * 1e6), 10**6)
    fraction = f".{microseconds:06}".rstrip("0") if microseconds else ""
    return f"{'-' * (seconds < 0)}{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{fraction}"
