"""One Python value becomes one cell, or is refused by its row and column."""

import math
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from linserve.errors import Invalid, listed, quoted, suggestion
from linserve.model.faults import cell_fault
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import LevelMatcher

Unknown = Literal["error", "average"]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def days(value: object) -> float:
    """An ISO string, date or datetime as days since 1970-01-01, in UTC when it has a zone."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip())
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if not isinstance(value, datetime):
        raise ValueError(value)
    return ((value if value.tzinfo else value.replace(tzinfo=UTC)) - EPOCH) / timedelta(days=1)


def described(value: object) -> str:
    """A value as a message names it, in JSON's words."""
    match value:
        case None:
            return "null"
        case bool() | np.bool_():
            return str(value).lower()
        case str():
            return f"the text {quoted(value)}"
        case Mapping():
            return "an object"
        case list() | tuple() | np.ndarray():
            return "an array"
        case Real():
            return f"the number {_float(value):.15g}"
        case _:
            return quoted(value)


def _float(value: Real | Decimal) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def number_cell(value: object, row: int, column: Input) -> float:
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _float(value)
    hint = " Send it as a number, without quotes." if isinstance(value, str) else ""
    raise cell_fault(row, column.name, f"is {described(value)}, but the model needs a number.{hint}", "not_a_number")


def date_cell(value: Any, row: int, column: Input) -> float:
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    # NaN and pandas' NaT are unequal to themselves.
    if value is None or (isinstance(value, float | datetime) and value != value):
        return math.nan
    try:
        return days(value)
    except (ValueError, OverflowError):
        problem = f'is {described(value)}, but the model needs an ISO date such as "2024-03-31".'
        raise cell_fault(row, column.name, problem, "not_a_date") from None


def level_cell(matcher: LevelMatcher, value: object, row: int, column: Input, unknown: Unknown) -> float:
    if value is None or (isinstance(value, str) and not value.strip()):
        return math.nan
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return float(value)
    if not isinstance(value, str | Real | Decimal | date | np.bool_):
        raise not_a_level(row, column, value)
    if (code := matcher.code(value)) is not None:
        return code
    if unknown == "average":
        return UNSEEN
    problem = (
        f"is {quoted(value)}, a level that the model has not seen. {suggestion(value, column.levels)} "
        "Set unknown to average to score it at the average effect."
    )
    raise cell_fault(row, column.name, problem, "unknown_category")


def not_a_level(row: int, column: Input, value: object) -> Invalid:
    problem = f"is {described(value)}, but the model needs one of {listed(column.levels)}."
    return cell_fault(row, column.name, problem, "not_a_level")
