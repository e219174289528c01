"""What a model's later tables inherit from the way its training table was read."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from linserve.options import Reading
from linserve.terms.names import fold

UNSET = Reading()


class InheritedReading(Reading, frozen=True, kw_only=True):
    """Reading options, with what the model's training table was found to use.

    The `usual` mark and format are not overrides: they apply only where a table does not show its own.

    `usual_header` applies where it fits the model's columns, whose folded names are `usual_names`.
    `is_legacy` says that the model is from a release that read a worksheet's cells as they are stored, 0.25 for
    25%, and put every two-digit year in 1970 to 2069. Such a model's markers match a date only as it is spelled,
    unless more are given, and `marks_dates` is then false.
    """

    usual_decimal: Literal[".", ","] | None = None
    usual_date_format: str | None = None
    usual_percent: Literal["points", "fraction"] | None = None
    usual_header: int | Literal["none"] | None = None
    usual_names: frozenset[str] = frozenset()
    usual_totals: Literal["skip", "keep"] | None = None
    is_legacy: bool = False
    marks_dates: bool = True


def inherited_reading(trained: Mapping[str, Any], given: Reading = UNSET) -> InheritedReading:
    """`given`, plus the markers and usual forms in a card's options.

    The separator, encoding and sheet belong to one file, and are found afresh.
    """
    fields = {name: getattr(given, name) for name in Reading.__struct_fields__}
    fields["missing_values"] = tuple(dict.fromkeys((*(trained.get("missing_values") or ()), *given.missing_values)))
    return InheritedReading(
        **fields,
        usual_decimal=trained.get("decimal"),
        usual_date_format=trained.get("date_format"),
        usual_percent=trained.get("percent"),
        usual_header=trained.get("header"),
        usual_names=_column_names(trained) if trained.get("header") else frozenset(),
        usual_totals=trained.get("totals"),
        # A card lists every option that its release had. An appended model may go back to an older one.
        is_legacy=bool(trained) and ("percent" not in trained or bool(trained.get("append"))),
        marks_dates=not trained or "percent" in trained or bool(given.missing_values),
    )


def _column_names(trained: Mapping[str, Any]) -> frozenset[str]:
    """The target, the terms, and the names within terms such as log(x):city."""
    terms = [trained.get("target") or "", *(trained.get("features") or ())]
    return frozenset(fold(name) for term in terms for name in (term, *re.split(r"[():*]|\^.*", term))) - {""}


def as_inherited(reading: Reading) -> InheritedReading:
    return reading if isinstance(reading, InheritedReading) else inherited_reading({}, reading)
