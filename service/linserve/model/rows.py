"""Rows and columns of Python values become cells. This is the careful way in, which names every fault."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Real
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Invalid, listed, quoted, suggestion
from linserve.features.inputs import UNSEEN, Input, Matrix
from linserve.features.levels import LevelMatcher
from linserve.features.names import fold
from linserve.features.notes import Note
from linserve.model.faults import cell_fault

Unknown = Literal["error", "average"]
Values = Sequence[Any] | NDArray[Any]
Read = tuple[Matrix, Sequence[Note]]

ARRAYS = (list, tuple, np.ndarray)
PLAIN_NUMBERS = frozenset({int, float})
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class RowReader:
    """Each method returns the cells and a warning per input with unseen levels.

    None and NaN become missing cells. Those, and infinities, are left for `predict` to accept or refuse.
    """

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = tuple(inputs)
        self.names = [column.name for column in inputs]
        self.numeric = all(column.type == "number" for column in inputs)
        self._matchers = {column.name: LevelMatcher(column.levels) for column in inputs if column.type == "category"}

    def rows(self, rows: Values, unknown: Unknown = "error") -> Read:
        """Objects bound by name, arrays in the order of the inputs, or the bare values of a single input."""
        _require_rows(len(rows))
        if isinstance(rows, np.ndarray):
            if rows.ndim == 2 and rows.shape[1] == len(self.names) and rows.dtype.kind in "fiu":
                return (
                    (rows.astype(np.float64, order="C", copy=False), ())
                    if self.numeric
                    else self._read(rows.T, unknown)
                )
            rows = _as_list(rows)
        ordered = self._ordered(rows)
        if self.numeric and (cells := _plain_numbers(ordered, chain.from_iterable(ordered))) is not None:
            return cells, ()
        return self._read(zip(*ordered, strict=True), unknown)

    def columns(self, columns: Mapping[Any, Any], unknown: Unknown = "error") -> Read:
        """Columns of one length, bound by name."""
        chosen = [columns[key] for key in self.bind(columns, None)]
        for name, values in zip(self.names, chosen, strict=True):
            if not isinstance(values, ARRAYS):
                message = f"Column {quoted(name)} is {described(values)}, but it must be an array with a value per row."
                raise Invalid(message, "invalid_rows", column=name)
            if len(values) != len(chosen[0]):
                message = (
                    f"Column {quoted(name)} has {len(values)} values, but {quoted(self.names[0])} has "
                    f"{len(chosen[0])}. Every column needs a value per row."
                )
                raise Invalid(message, "wrong_length", column=name)
        _require_rows(len(chosen[0]) if chosen else 0)
        return self._read(chosen, unknown)

    def bind(self, keys: Iterable[Any], row: int | None) -> list[Any]:
        """The key that holds each input: its exact name, or else that name ignoring case and space."""
        spellings: dict[str, list[Any]] = {}
        for key in keys:
            spellings.setdefault(fold(str(key)), []).append(key)
        place = "The data" if row is None else f"Row {row}"
        bound = []
        for name in self.names:
            found = spellings.get(fold(name), [])
            if not found:
                given = f" It has {listed(chain.from_iterable(spellings.values()))}." if spellings else ""
                message = f"{place} lacks {quoted(name)}.{given} The model needs {listed(self.names)}."
                raise Invalid(message, "missing_column", row=row, column=name)
            if len(found) > 1 and found.count(name) != 1:
                message = f"{place} gives {quoted(name)} more than once, as {listed(found)}. Keep one."
                raise Invalid(message, "duplicate_column", row=row, column=name)
            bound.append(name if name in found else found[0])
        return bound

    def _ordered(self, rows: Sequence[Any]) -> list[Any]:
        """Each row as its values in the order of the inputs."""
        width, ordered = len(self.names), []
        keys: Any = None
        for index, row in enumerate(rows):
            if isinstance(row, ARRAYS):
                if len(row) != width:
                    raise self._wrong_length(index, f"has {len(row)} value{'s' * (len(row) != 1)}")
                ordered.append(row)
            elif isinstance(row, Mapping):
                if row.keys() != keys:
                    keys, bound = row.keys(), self.bind(row, index)
                    pick = itemgetter(*bound) if width > 1 else None
                ordered.append(pick(row) if pick else [row[key] for key in bound])
            elif width == 1:
                ordered.append((row,))
            else:
                raise self._wrong_length(index, f"is {described(row)}")
        return ordered

    def _wrong_length(self, row: int, problem: str) -> Invalid:
        message = (
            f"Row {row} {problem}, but the model takes {len(self.names)}: {listed(self.names)}. "
            "Send each row as an array in that order, or as an object."
        )
        return Invalid(message, "wrong_length", row=row)

    def _read(self, columns: Iterable[Values], unknown: Unknown) -> Read:
        converted: list[Values] = []
        warnings: list[Note] = []
        for column, values in zip(self.inputs, columns, strict=True):
            if column.type == "category":
                converted.append(self._codes(column, _as_list(values), unknown, warnings))
            elif column.type == "date":
                converted.append([_date(value, row, column) for row, value in enumerate(_as_list(values))])
            else:
                converted.append(_numbers(column, values))
        return np.ascontiguousarray(np.array(converted, np.float64).T), warnings

    def _codes(self, column: Input, values: Sequence[Any], unknown: Unknown, warnings: list[Note]) -> list[float]:
        matcher = self._matchers[column.name]
        codes: list[float] = []
        # Keyed by type as well, since True, 1 and 1.0 are one dictionary key but not always one level.
        known: dict[tuple[type, Any], float] = {}
        for row, value in enumerate(values):
            try:
                code = known.get((type(value), value))
            except TypeError:
                raise _not_a_level(row, column, value) from None
            if code is None:
                code = known[type(value), value] = _level(matcher, value, row, column, unknown)
            codes.append(code)
        if unseen := [value for (_, value), code in known.items() if code == UNSEEN]:
            message = (
                f"{quoted(column.name)} has levels that the model has not seen: {listed(unseen)}. They were scored "
                f"at the average effect, in {codes.count(UNSEEN)} of {len(codes)} rows, "
                f"first in row {codes.index(UNSEEN)}."
            )
            warnings.append(Note("unknown_category", message, column.name))
        return codes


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


def _require_rows(count: int) -> None:
    if not count:
        raise Invalid("There are no rows to predict. Give at least one.", "no_rows")


def _as_list(values: Values) -> Sequence[Any]:
    if not isinstance(values, np.ndarray):
        return values
    # Nanoseconds would come back as integers.
    listed_values: list[Any] = (values.astype("M8[us]") if values.dtype.kind == "M" else values).tolist()
    return listed_values


def _plain_numbers(values: Values, each: Iterable[Any]) -> Matrix | None:
    """All at once, when no value needs a closer look: numpy alone would take True and "1" for numbers."""
    try:
        return np.array(values, np.float64) if PLAIN_NUMBERS.issuperset(map(type, each)) else None
    except OverflowError:
        return None


def _numbers(column: Input, values: Values) -> Values:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiu":
        return values
    plain = _plain_numbers(values, values)
    return plain if plain is not None else [_number(value, row, column) for row, value in enumerate(_as_list(values))]


def _float(value: Real | Decimal) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf


def _number(value: object, row: int, column: Input) -> float:
    if value is None:
        return math.nan
    if isinstance(value, float):
        return value
    if isinstance(value, Real | Decimal) and not isinstance(value, bool):
        return _float(value)
    hint = " Send it as a number, without quotes." if isinstance(value, str) else ""
    raise cell_fault(row, column.name, f"is {described(value)}, but the model needs a number.{hint}", "not_a_number")


def _date(value: Any, row: int, column: Input) -> float:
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


def _level(matcher: LevelMatcher, value: object, row: int, column: Input, unknown: Unknown) -> float:
    if value is None or (isinstance(value, str) and not value.strip()):
        return math.nan
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return float(value)
    if not isinstance(value, str | Real | Decimal | date | np.bool_):
        raise _not_a_level(row, column, value)
    if (code := matcher.code(value)) is not None:
        return code
    if unknown == "average":
        return UNSEEN
    problem = (
        f"is {quoted(value)}, a level that the model has not seen. {suggestion(value, column.levels)} "
        "Set unknown to average to score it at the average effect."
    )
    raise cell_fault(row, column.name, problem, "unknown_category")


def _not_a_level(row: int, column: Input, value: object) -> Invalid:
    problem = f"is {described(value)}, but the model needs one of {listed(column.levels)}."
    return cell_fault(row, column.name, problem, "not_a_level")
