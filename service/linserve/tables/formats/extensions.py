"""Arrow extension types, such as pandas' Period and JSON, become the plain types that a CSV file would show."""

import json
import re
from collections.abc import Mapping

import polars as pl

WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
# By pandas' names for a frequency, old and new.
MICROSECONDS = {"h": 3600 * 10**6, "H": 3600 * 10**6, "min": 60 * 10**6, "T": 60 * 10**6, "s": 10**6, "S": 10**6}
MICROSECONDS |= {"ms": 1000, "L": 1000, "us": 1, "U": 1}


def without_extension(series: pl.Series, field: Mapping[bytes, bytes] | None = None) -> pl.Series:
    """`field` is the column's Arrow metadata, which names the extension even where polars 1 has dropped it."""
    name, metadata = ((field or {}).get(b"ARROW:extension:" + key, b"").decode() for key in (b"name", b"metadata"))
    if isinstance(dtype := series.dtype, pl.BaseExtension):
        series, name, metadata = series.ext.storage(), dtype.ext_name(), dtype.ext_metadata() or ""
    if name == "pandas.period":
        return period_series(series, json.loads(metadata or "{}").get("freq", "")).alias(series.name)
    return series.cast(pl.Boolean) if name == "arrow.bool8" else series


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
