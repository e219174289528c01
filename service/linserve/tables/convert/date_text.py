"""How dates are written. They count days since 1970-01-01, and a time without a zone is taken as UTC.

The patterns mean the same to Python and to polars. `parse_date` reads one text with them, and needs no polars;
`dates.Dates` reads a column.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from linserve.tables.convert.century import USUAL_START

Order = Literal["day", "month", "year"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
ORDER_FORMATS: dict[Order, str] = {"day": "%d/%m/%Y", "month": "%m/%d/%Y", "year": "%y-%m-%d"}

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = f"(?:{'|'.join(MONTHS)})"
DAY = r"[0-9]{1,2}"
YEAR = r"[12][0-9]{3}"
MOMENT = (
    r"^(?P<date>.*?)"
    r"(?:(?:t|:|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<ahead>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?$"
)
# Every date matches this, which lets a column pass over other text quickly.
DATE_LIKE = (
    rf"(?i)^[0-9]{{1,4}}[-/.年][- ]?[0-9]{{1,2}}[-/.月]|^{YEAR}-[0-9]{{2}}$|^{DAY}/{YEAR}$"
    rf"|[0-9].*{MONTH}|{MONTH}.*[0-9]|^{YEAR}[-/ ]?[qm][0-9]|^(?:q[1-4]|[1-4]q)[-/ ]?{YEAR}$"
)
# These replacements, in turn, leave a date's fields with one dash between them. A quarter becomes its first month.
TO_DASHED = (
    (r"([0-9])(?:st|nd|rd|th)\b|日$", r"\1"),
    (r"([0-9])([a-z])", r"\1-\2"),
    (r"([a-z])([0-9])", r"\1-\2"),
    (r"[-/.,' 年月]+", "-"),
    (rf"\b({MONTH})(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)\b", r"\1"),
    (rf"^({YEAR})-m-({DAY})$", r"\1-\2-1"),
    (r"^([1-4])-q-", r"q-\1-"),
    *((rf"\bq-{quarter + 1}\b", MONTHS[3 * quarter]) for quarter in range(4)),
)


class Shape(NamedTuple):
    """A way to read dashed fields. `order` is set when other shapes fit the same text.

    The date as it was written must not match `unless`.
    """

    pattern: str
    format: str
    order: Order | None = None
    unless: str | None = None


SHORT = rf"{DAY}-{DAY}-[0-9]{{2}}"
# 1.2.10 is a version number.
VERSION = r"^[0-9]\.|\.[0-9]\.| "
SHAPES = (
    Shape(rf"{YEAR}-{DAY}-{DAY}|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}", "%Y-%m-%d"),
    Shape(rf"{DAY}-{MONTH}-{YEAR}", "%d-%b-%Y"),
    Shape(rf"{DAY}-{MONTH}-[0-9]{{2}}", "%d-%b-%y"),
    Shape(rf"{MONTH}-{DAY}-{YEAR}", "%b-%d-%Y"),
    Shape(rf"{YEAR}-{MONTH}-{DAY}", "%Y-%b-%d"),
    Shape(rf"{MONTH}-{YEAR}", "%b-%Y"),
    Shape(rf"{YEAR}-{MONTH}", "%Y-%b"),
    Shape(r"(?:19|20)[0-9]{2}-[0-9]{2}", "%Y-%m"),
    Shape(rf"{DAY}-(?:19|20)[0-9]{{2}}", "%m-%Y"),
    # May-19 and May '19 are months, but May 19 is a day.
    Shape(rf"{MONTH}-[0-9]{{2}}", "%b-%y", unless=r"^[^-']*$"),
    Shape(rf"{DAY}-{DAY}-{YEAR}", "%d-%m-%Y", "day"),
    Shape(SHORT, "%d-%m-%y", "day", VERSION),
    Shape(rf"{DAY}-{DAY}-{YEAR}", "%m-%d-%Y", "month"),
    Shape(SHORT, "%m-%d-%y", "month", VERSION),
    Shape(r"[0-9]{2}-[0-9]{2}-[0-9]{2}", "%y-%m-%d", "year", r"[^-0-9]"),
)
FULL_YEAR = r"[0-9]{4}"
# No date is this long, and the limit bounds the time that a pattern takes.
LONGEST = 100


class DateFormats(NamedTuple):
    """The user's format, which overrides; and the training table's, tried on what nothing else reads."""

    given: str | None = None
    usual: str | None = None

    @property
    def all_digits(self) -> bool:
        return re.fullmatch("(%[a-zA-Z])+", self.given or self.usual or "") is not None


class Date(NamedTuple):
    """`days` has an entry for each order that reads the text, or one under None when it needs no order.

    A `short` date has a two-digit year, which is in the usual window here.
    """

    days: dict[Order | None, float]
    short: bool = False


def parse_date(text: str, usual_format: str | None = None) -> Date | None:
    """A trimmed text as a date, if it is one."""
    if len(text) > LONGEST:
        return None
    found = _by_shape(text) or (usual_format and _by_format(text, usual_format))
    return found or (None if (days := iso_days(text)) is None else Date({None: days}))


def iso_days(text: str) -> float | None:
    """Any ISO 8601 date, such as 20240331, 2024-W13-7 or 2024. It could be a code, so it makes no column a date."""
    try:
        return days_of(datetime.fromisoformat(f"{text}-01-01" if re.fullmatch(YEAR, text) else text))
    except (ValueError, OverflowError):
        return None


def days_of(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - EPOCH) / timedelta(days=1)


def has_short_year(date_format: str) -> bool:
    return "%y" in date_format or "%D" in date_format


def order_of(date_format: str | None) -> Order | None:
    """What a format writes first."""
    first = re.search("%-?([dmy])", date_format or "")
    orders: dict[str, Order] = {"d": "day", "m": "month", "y": "year"}
    return orders[first[1]] if first and not (date_format or "").startswith("%Y") else None


def _by_shape(text: str) -> Date | None:
    if not (re.search(DATE_LIKE, text) and (moment := re.match(MOMENT, text.lower()))):
        return None
    written = dashed = moment["date"]
    for pattern, replacement in TO_DASHED:
        dashed = re.sub(pattern, replacement, dashed)
    days: dict[Order | None, float] = {}
    for shape in SHAPES:
        if re.fullmatch(shape.pattern, dashed) and not (shape.unless and re.search(shape.unless, written)):
            with suppress(ValueError, OverflowError):
                days.setdefault(shape.order, days_of(_midnight(dashed, shape.format) + _clock(moment)))
    return Date(days, not re.search(FULL_YEAR, written)) if days else None


def _midnight(dashed: str, date_format: str) -> datetime:
    fields = dict(zip(date_format[1::3], dashed.split("-"), strict=True))
    year = int(fields["Y"]) if "Y" in fields else _usual_year(int(fields["y"]))
    return datetime(year, int(fields.get("m") or MONTHS.index(fields["b"]) + 1), int(fields.get("d", 1)))


def _usual_year(year: int) -> int:
    return USUAL_START + (year - USUAL_START) % 100


def _clock(moment: re.Match[str]) -> timedelta:
    hour, minute, second, zone_hour, zone_minute = (
        float(moment[name] or 0) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if moment["half"]:
        hour = hour % 12 + 12 * (moment["half"] == "pm")
    zone = (60 * zone_hour + zone_minute) * (-1 if moment["ahead"] == "-" else 1)
    return timedelta(hours=hour, minutes=minute - zone, seconds=second)


def _by_format(text: str, date_format: str) -> Date | None:
    # polars knows some directives that Python lacks.
    for theirs, ours in (("%F", "%Y-%m-%d"), ("%D", "%m/%d/%y"), ("%T", "%H:%M:%S"), ("%R", "%H:%M"), ("%-", "%")):
        date_format = date_format.replace(theirs, ours)
    try:
        moment, short = datetime.strptime(text, date_format), has_short_year(date_format)
        return Date({None: days_of(moment.replace(year=_usual_year(moment.year)) if short else moment)}, short)
    except (ValueError, re.error):
        return None
