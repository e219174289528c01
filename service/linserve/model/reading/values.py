"""Python values become cells, or are refused by their row and column."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import numpy as np

from linserve.errors import Invalid, listed, quoted, suggestion
from linserve.model.scoring.faults import cell_fault
from linserve.tables.convert.complaints import complaint_about
from linserve.tables.convert.date_text import DateFormats, days_of, iso_days
from linserve.tables.convert.markers import STANDARD
from linserve.tables.convert.texts import TextReader
from linserve.tables.infer.forms import form_warnings
from linserve.tables.read_options import InheritedReading
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import BOOLEAN_LEVELS, LevelMatcher, spelled
from linserve.terms.notes import Note

Unknown = Literal["error", "average"]

NESTED = (Mapping, list, tuple, set, bytes, np.ndarray)


def days(value: object) -> float:
    """An ISO string, date or datetime as days since 1970-01-01, in UTC when it has a zone."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value.strip())
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if not isinstance(value, datetime):
        raise ValueError(value)
    return days_of(value)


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


def number_cell(value: object, row: int, column: Input) -> float | str:
    """A cell, or a text for `read_texts`."""
    if isinstance(value, float):
        return value
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _float(value)
    return _text(value, row, column, "a number")


def date_cell(value: Any, row: int, column: Input) -> float | str:
    """A cell, or a text for `read_texts`."""
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    # NaN and pandas' NaT are unequal to themselves.
    if isinstance(value, float | datetime) and value != value:
        return math.nan
    if isinstance(value, date):
        return days(value)
    text = _text(value, row, column, "a date")
    return iso if isinstance(text, str) and (iso := iso_days(text)) is not None else text


def _text(value: object, row: int, column: Input, needed: str) -> float | str:
    """NaN for a gap. Any other single value, such as a time or a pandas period, is read as it prints."""
    if isinstance(value, (*NESTED, bool, np.bool_)):
        problem = f"is {described(value)}, but the model needs {needed}."
        raise cell_fault(row, column.name, problem, f"not_a_{column.type}")
    text = "" if value is None else spelled(value).strip()
    return math.nan if not text or text.lower() in STANDARD else text


def read_texts(columns: Mapping[str, list[Any]], inputs: Sequence[Input], reading: InheritedReading) -> list[Note]:
    """Replace the texts among these inputs' cells by what they would mean in a file, and give any warnings."""
    counted = {name: Counter(cell for cell in cells if isinstance(cell, str)) for name, cells in columns.items()}
    reader = TextReader(counted, inputs, reading)
    for name, cells in columns.items():
        values = {text: reader.value(name, text) for text in counted[name]}
        for text, value in values.items():
            if math.isnan(value):
                complaint = complaint_about(text, reader.forms[name], DateFormats())
                raise cell_fault(cells.index(text), name, *complaint)
        cells[:] = [values.get(cell, cell) for cell in cells]
    return [note for c in inputs if c.name in columns for note in form_warnings(c, reader.forms[c.name])]


def level_cell(matcher: LevelMatcher, value: object, row: int, column: Input, unknown: Unknown) -> float:
    if value is None or (isinstance(value, str) and not value.strip()) or type(value).__name__ in ("NAType", "NaTType"):
        return math.nan
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return float(value)
    if isinstance(value, NESTED):
        raise not_a_level(row, column, value)
    if (code := matcher.code(value)) is not None:
        return code
    if column.levels == BOOLEAN_LEVELS and spelled(value).strip().lower() in STANDARD:
        return math.nan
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
