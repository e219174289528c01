"""What a model's later tables inherit from the way its training table was read."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec.structs import asdict

from linserve.options import Reading
from linserve.terms.names import fold

UNSET = Reading()


class InheritedReading(Reading, frozen=True, kw_only=True):
    """Reading options, with what the model's training table was found to use.

    The `usual` mark and format are not overrides: they apply only where a table does not show its own.

    `mentioned` holds the options that name columns, and `usual_header` applies where the file has one of those columns.
    `has_model` says that the table is read for a trained model. `is_legacy` says that the model is from a release that
    read a worksheet's cells as they are stored, 0.25 for 25%, and put every two-digit year in 1970 to 2069. Such a
    model's markers match a date only as it is spelled, unless more are given, and `marks_dates` is then false.
    """

    usual_decimal: Literal[".", ","] | None = None
    usual_date_format: str | None = None
    usual_percent: Literal["points", "fraction"] | None = None
    usual_header: int | Literal["none"] | None = None
    usual_totals: Literal["skip", "keep"] | None = None
    mentioned: tuple[str, ...] = ()
    has_model: bool = False
    is_legacy: bool = False
    marks_dates: bool = True


# The options of a card that become the `usual_` fields.
USUAL = ("decimal", "date_format", "percent", "header", "totals")


def inherited_reading(trained: Mapping[str, Any], given: Reading = UNSET) -> InheritedReading:
    """`given`, plus the markers and usual forms in a card's options.

    The separator, encoding and sheet belong to one file, and are found afresh.
    """
    fields = asdict(given)
    own = {name: fields[name] for name in Reading.__struct_fields__}
    own["missing_values"] = tuple(dict.fromkeys((*(trained.get("missing_values") or ()), *given.missing_values)))
    own["time_format"] = (
        *(entry for entry in trained.get("time_format") or () if entry not in given.time_format),
        *given.time_format,
    )
    return InheritedReading(
        **own,
        usual_decimal=trained.get("decimal"),
        usual_date_format=trained.get("date_format"),
        usual_percent=trained.get("percent"),
        usual_header=trained.get("header"),
        usual_totals=trained.get("totals"),
        mentioned=(*_mentioned(trained), *_mentioned(fields)),
        has_model=bool(trained),
        # A card lists every option that its release had. An appended model may go back to an older one.
        is_legacy=bool(trained) and ("percent" not in trained or bool(trained.get("append"))),
        marks_dates=not trained or "percent" in trained or bool(given.missing_values),
    )


def _mentioned(options: Mapping[str, Any]) -> tuple[str, ...]:
    return (options.get("target") or "", *(options.get("features") or ()), *(options.get("exclude") or ()))


def names_in(mentioned: Iterable[str]) -> frozenset[str]:
    """Each entry folded, and the names within it, as in a list or a term such as log(x):city."""
    return frozenset(fold(name) for each in mentioned for name in (each, *re.split(r"[():*,]|\^[0-9]*", each))) - {""}


def as_inherited(reading: Reading) -> InheritedReading:
    return reading if isinstance(reading, InheritedReading) else inherited_reading({}, reading)
