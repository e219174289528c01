"""Dates as people write them, read as days since 1970-01-01. A time without a zone is taken as UTC."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from linserve.errors import Invalid, quoted
from linserve.terms.inputs import Vector

Order = Literal["day", "month", "year"]

MICROSECONDS_PER_DAY = 86_400_000_000
ORDER_FORMATS: dict[Order, str] = {"day": "%d/%m/%Y", "month": "%m/%d/%Y", "year": "%y-%m-%d"}

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DAY = r"[0-9]{1,2}"
YEAR = r"[12][0-9]{3}"
CLOCK = (
    r"(?:(?:t|,? +)(?P<hour>[01]?[0-9]|2[0-3]):(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9](?:\.[0-9]+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<ahead>[+-])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?"
)
# Two runs of digits around a mark, or a month's name beside a digit: a quick way to pass over other text.
DATE_LIKE = rf"(?i)^[0-9]{{1,4}}[-/.年][0-9]{{1,2}}[-/.月]|^{YEAR}-[0-9]{{2}}$|[0-9].*{MONTH}|{MONTH}.*[0-9]"
# Each pattern is matched after every run of separators has become one dash.
CERTAIN = {
    rf"{YEAR}-{DAY}-{DAY}|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}": "%Y-%m-%d",
    rf"{DAY}-{MONTH}-{YEAR}": "%d-%B-%Y",
    rf"{DAY}-{MONTH}-[0-9]{{2}}": "%d-%B-%y",
    rf"{MONTH}-{DAY}-{YEAR}": "%B-%d-%Y",
    rf"{YEAR}-{MONTH}-{DAY}": "%Y-%B-%d",
}
WHOLE_MONTHS = {rf"{MONTH}-{YEAR}": "%B-%Y", r"(?:19|20)[0-9]{2}-[0-9]{2}": "%Y-%m"}
LONG, SHORT = rf"{DAY}-{DAY}-{YEAR}", rf"{DAY}-{DAY}-[0-9]{{2}}"


class DateFormats(NamedTuple):
    """The user's format, which overrides; and the training table's, tried on what nothing else reads."""

    given: str | None = None
    usual: str | None = None

    @property
    def all_digits(self) -> bool:
        return re.fullmatch("(%[a-zA-Z])+", self.given or self.usual or "") is not None


class Dates:
    """Trimmed texts read every way they can be. Each vector is NaN where that reading gives no date.

    `certain` holds those with one reading, which includes all that fit a given format. `by_order` holds
    those such as 01/02/2024, by what comes first; it is empty when a format is given.
    """

    def __init__(self, texts: pl.Series, formats: DateFormats) -> None:
        self.by_order: dict[Order, Vector] = {}
        first_try = formats.given or _iso_format(texts[0])
        self.certain = _formatted(texts, first_try) if first_try else np.full(len(texts), np.nan)
        if np.isnan(self.certain).any() and texts.str.contains(DATE_LIKE).any():
            self._read_every_way(texts, formats.given)
        if formats.usual and not formats.given and not (possible := self.possible()).all():
            self.certain = np.where(possible, self.certain, _formatted(texts, formats.usual))

    def _read_every_way(self, texts: pl.Series, date_format: str | None) -> None:
        parts = texts.str.to_lowercase().str.extract_groups(rf"^(?P<date>.*?){CLOCK}$").struct.unnest()
        # Many moments share a day, so each day is parsed once.
        distinct = parts.select(pl.col("date").unique()).with_columns(dashed=_dashed())
        readings = distinct.select("date", **_readings(date_format))
        found = parts.select("date", clock=_clock()).join(readings, "date", "left", maintain_order="left")
        clock = found["clock"].to_numpy()
        days = {name: (_microseconds(found[name]) + clock) / MICROSECONDS_PER_DAY for name in readings.columns[1:]}
        self.certain = np.where(np.isnan(self.certain), days["certain"], self.certain)
        self.by_order = {order: days[order] for order in ORDER_FORMATS if order in days}

    def days(self, order: Order | None) -> Vector:
        """With no `order`, only the dates that need none."""
        if not self.by_order:
            return self.certain
        ordered = self.by_order[order or "day"]
        if order is None:
            year_first = ~np.isnan(self.by_order["year"]) & (self.by_order["year"] != ordered)
            ordered = np.where((ordered == self.by_order["month"]) & ~year_first, ordered, np.nan)
        return np.where(np.isnan(self.certain), ordered, self.certain)

    def possible(self) -> np.ndarray:
        return np.asarray(~np.isnan([self.certain, *self.by_order.values()]).all(axis=0))


def order_of(date_format: str | None) -> Order | None:
    """What a format writes first."""
    first = re.search("%-?([dmy])", date_format or "")
    orders: dict[str, Order] = {"d": "day", "m": "month", "y": "year"}
    return orders[first[1]] if first and not (date_format or "").startswith("%Y") else None


def check_date_format(date_format: str) -> None:
    try:
        _formatted(pl.Series(["1"]), date_format)
        sound = all(re.search(part, date_format) for part in ("%[YyFD]", "%-?[mbBjFD]"))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError):
        sound = False
    if not sound:
        message = f"date_format cannot be {quoted(date_format)}. Write it like %d/%m/%Y or %m/%d/%y %H:%M."
        raise Invalid(message, "invalid_option")


def _iso_format(text: str) -> str | None:
    """The format of an ISO date, with which a whole column of them is read in one step."""
    match = re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:([T ])[0-9]{2}:[0-9]{2}:[0-9.]+(Z?))?", text)
    return match and "%Y-%m-%d" + (f"{match[1]}%H:%M:%S%.f{match[2]}" if match[1] else "")


def _formatted(texts: pl.Series, date_format: str) -> Vector:
    return (
        _microseconds(texts.to_frame().select(_by_format(pl.first(), date_format)).to_series()) / MICROSECONDS_PER_DAY
    )


def _by_format(text: pl.Expr, date_format: str) -> pl.Expr:
    parsed = text.str.to_datetime(date_format.replace(".%f", "%.f"), time_unit="us", strict=False, cache=False)
    # %Y would read the 24 of 01/02/24 as the year 24.
    return pl.when(parsed.dt.year() >= 1000).then(parsed.dt.replace_time_zone(None))


def _dashed() -> pl.Expr:
    return pl.col("date").str.replace(r"([0-9])(?:st|nd|rd|th)\b|日$", "${1}").str.replace_all("[-/., 年月]+", "-")


def _readings(date_format: str | None) -> dict[str, pl.Expr]:
    written, dashed = pl.col("date"), pl.col("dashed")

    def read(formats: dict[str, str], prefix: str = "") -> list[pl.Expr]:
        return [
            (prefix + pl.when(dashed.str.contains(f"^(?:{pattern})$")).then(dashed))
            .str.to_date(("%d-" if prefix else "") + form, strict=False)
            .cast(pl.Datetime("us"))
            for pattern, form in formats.items()
        ]

    certain = read(CERTAIN) + read(WHOLE_MONTHS, "01-")
    if date_format is not None:
        return {"certain": pl.coalesce(_by_format(written, date_format), *certain)}
    # 1.2.10 is a version, and only dashes put a short year first.
    short = ~written.str.contains(r"^[0-9]\.|\.[0-9]\.| ")
    day, month = (read({LONG: f"{form}-%Y", SHORT: f"{form}-%y"}) for form in ("%d-%m", "%m-%d"))
    return {
        "certain": pl.coalesce(certain),
        "day": pl.coalesce(day[0], pl.when(short).then(day[1])),
        "month": pl.coalesce(month[0], pl.when(short).then(month[1])),
        "year": pl.when(written.str.contains("^[0-9]{2}-[0-9]{2}-")).then(read({SHORT: "%y-%m-%d"})[0]),
    }


def _clock() -> pl.Expr:
    """Microseconds since midnight, UTC."""
    hour, minute, second, zone_hour, zone_minute = (
        pl.col(name).cast(pl.Float64).fill_null(0) for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = pl.col("half")
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Float64))
    zone = (60 * zone_hour + zone_minute) * pl.when(pl.col("ahead") == "-").then(-1).otherwise(1)
    return ((60 * (60 * hour + minute - zone) + second) * 1e6).round()


def _microseconds(moments: pl.Series) -> Vector:
    return moments.to_physical().cast(pl.Float64).to_numpy()
