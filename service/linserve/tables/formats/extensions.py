"""Arrow extension types, such as pandas' Period and JSON, become the plain types that a CSV file would show."""

import json
import re

import polars as pl

WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# By pandas' names for a frequency, old and new.
MICROSECONDS = {"h": 3600 * 10**6, "H": 3600 * 10**6, "min": 60 * 10**6, "T": 60 * 10**6, "s": 10**6, "S": 10**6}
MICROSECONDS |= {"ms": 1000, "L": 1000, "us": 1, "U": 1}


def without_extension(series: pl.Series) -> pl.Series:
    dtype = series.dtype
    if not isinstance(dtype, pl.BaseExtension):
        return series
    stored = series.ext.storage()
    if dtype.ext_name() == "pandas.period":
        return period_series(stored, json.loads(dtype.ext_metadata() or "{}").get("freq", "")).alias(series.name)
    return stored.cast(pl.Boolean) if dtype.ext_name() == "arrow.bool8" else stored


def period_series(ordinals: pl.Series, frequency: str) -> pl.Series:
    """A year is its number, and any other period the date on which it starts. A fiscal quarter goes by its name."""
    unit, _, anchor = re.sub(r"^[0-9]+", "", frequency).partition("-")
    if unit in ("Y", "A"):
        return ordinals + 1970
    if unit in ("Q", "M"):
        months = pl.lit(ordinals) * (3 if unit == "Q" else 1)
        return pl.select(pl.date(months // 12 + 1970, months % 12 + 1, 1)).to_series()
    if unit == "W":
        # The anchor is the week's last day. Week 1 holds Monday 29 December 1969 when it ends on a Sunday.
        return (7 * ordinals - 10 + WEEKDAYS.index(anchor or "SUN")).cast(pl.Date)
    if unit == "B":
        return ((ordinals + 3) // 5 * 7 + (ordinals + 3) % 5 - 3).cast(pl.Date)
    if unit == "D":
        return ordinals.cast(pl.Date)
    return (ordinals * MICROSECONDS[unit] if unit in MICROSECONDS else ordinals // 1000).cast(pl.Datetime("us"))
