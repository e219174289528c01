"""A column of texts read as dates, by the rules of `date_text`."""

import re
from typing import Any

import numpy as np
import polars as pl

from linserve.arrays import Mask, Vector
from linserve.errors import Invalid, quoted
from linserve.tables.convert.date_text import (
    DATE_LIKE,
    FULL_YEAR,
    MOMENT,
    ORDER_FORMATS,
    SHAPES,
    TO_DASHED,
    Order,
    Shape,
    has_short_year,
)
from linserve.tables.convert.date_text import DateFormats as DateFormats

MICROSECONDS_PER_DAY = 86_400_000_000


class Dates:
    """Trimmed texts read every way they can be. Each vector is NaN where that reading gives no date.

    `certain` holds those with one reading, which includes all that fit a given format. `by_order` holds
    those such as 01/02/2024, by what comes first; it is empty when a format is given. `short` marks the two-digit
    years, which are in the usual window here.
    """

    def __init__(self, texts: pl.Series, formats: DateFormats) -> None:
        self.by_order: dict[Order, Vector] = {}
        self.certain, self.short = np.full(len(texts), np.nan), np.zeros(len(texts), bool)
        if first_try := formats.given or _iso_format(texts[0]):
            self._read_format(texts, first_try)
        if np.isnan(self.certain).any() and (date_like := texts.str.contains(DATE_LIKE)).any():
            self._read_shapes(texts.set(~date_like, None), formats.given)
        if formats.usual and not formats.given and not self.possible().all():
            self._read_format(texts, formats.usual)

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

    def _read_format(self, texts: pl.Series, date_format: str) -> None:
        unread = ~self.possible()
        self.certain = np.where(unread, _formatted(texts, date_format), self.certain)
        self.short = np.where(unread, has_short_year(date_format), self.short)

    def _read_shapes(self, texts: pl.Series, date_format: str | None) -> None:
        parts = texts.str.to_lowercase().str.extract_groups(MOMENT).struct.unnest()
        # Many moments share a day, so each day is parsed once.
        distinct = parts.select(pl.col("date").unique()).with_columns(dashed=_dashed())
        readings = _readings(date_format)
        by_date = distinct.select("date", short=~pl.col("date").str.contains(FULL_YEAR), **readings)
        found = parts.select("date", clock=_clock()).join(by_date, "date", "left", maintain_order="left")
        clock, unread = found["clock"].to_numpy(), np.isnan(self.certain)
        days = {name: (_microseconds(found[name]) + clock) / MICROSECONDS_PER_DAY for name in readings}
        self.certain = np.where(unread, days["certain"], self.certain)
        self.short = np.where(unread, found["short"].fill_null(False).to_numpy(), self.short)
        self.by_order = {order: days[order] for order in ORDER_FORMATS if order in days}


def may_hold_digit_dates(highest: Any) -> Any:
    """A quick test of a column's highest number, or of an array of those, which spares most columns `is_digit_date`."""
    return (highest > 19e6) & (highest < 1e8)


@np.errstate(invalid="ignore")
def is_digit_date(numbers: Vector) -> Mask:
    """Which numbers read as dates such as 20240131: from 1900 to 2100, or in the year 9999 that means "never"."""
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_year = ((year >= 1900) & (year <= 2100)) | (year == 9999)
    return np.asarray(is_year & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31) & (day % 1 == 0))


def check_date_format(date_format: str) -> None:
    try:
        _formatted(pl.Series(["1"]), date_format)
        sound = all(re.search(part, date_format) for part in ("%[YyFD]", "%-?[mbBjFD]"))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, ValueError):
        sound = False
    if not sound:
        message = f"date_format cannot be {quoted(date_format)}. Write it like %d/%m/%Y or %m/%d/%y %H:%M."
        raise Invalid(message, "invalid_option", option="date_format")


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
    dashed = pl.col("date")
    for pattern, replacement in TO_DASHED:
        dashed = dashed.str.replace_all(pattern, re.sub(r"\\([0-9])", r"${\1}", replacement))
    return dashed


def _readings(date_format: str | None) -> dict[str, pl.Expr]:
    def read(order: Order | None) -> list[pl.Expr]:
        return [_by_shape(shape) for shape in SHAPES if shape.order == order]

    if date_format is not None:
        return {"certain": pl.coalesce(_by_format(pl.col("date"), date_format), *read(None))}
    return {order or "certain": pl.coalesce(read(order)) for order in (None, *ORDER_FORMATS)}


def _by_shape(shape: Shape) -> pl.Expr:
    fits = pl.col("dashed").str.contains(f"^(?:{shape.pattern})$")
    if shape.unless:
        fits &= ~pl.col("date").str.contains(shape.unless)
    day, day_format = ("", "") if "%d" in shape.format else ("01-", "%d-")
    dashed = day + pl.when(fits).then("dashed")
    return dashed.str.to_date(day_format + shape.format, strict=False).cast(pl.Datetime("us"))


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
