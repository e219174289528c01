"""Rows and columns of Python values become cells. This is the careful way in, which names every fault."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from numbers import Real
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix
from linserve.errors import Invalid, listed, quoted
from linserve.model.reading.values import (
    Unknown,
    date_cell,
    described,
    level_cell,
    not_a_level,
    number_cell,
    read_texts,
)
from linserve.tables.convert.markers import Markers
from linserve.tables.read_options import InheritedReading
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import LevelMatcher
from linserve.terms.names import fold
from linserve.terms.notes import Note

Values = Sequence[Any] | NDArray[Any]
Read = tuple[Matrix, Sequence[Note]]

ARRAYS = (list, tuple, np.ndarray)
PLAIN_NUMBERS = frozenset({int, float})


class RowReader:
    """Turns rows or columns of Python values into a model's cells.

    Each method returns the cells and any warnings. Text means what it would in a file.

    None, NaN and the `missing_values` that the model was trained with become missing cells. Those, and
    infinities, are left for `predict` to accept or refuse.
    """

    def __init__(self, inputs: Sequence[Input], reading: InheritedReading) -> None:
        self.inputs = tuple(inputs)
        self.names = [column.name for column in inputs]
        self.numeric = all(column.type == "number" for column in inputs)
        self._reading, markers = reading, Markers(reading.missing_values, reading.marks_dates)
        self._markers = [markers.of(column.name) for column in inputs]
        # For each number that marks a gap, the inputs in which it does.
        self._marked: dict[float, NDArray[np.bool_]] = {}
        for index, (column, own) in enumerate(zip(inputs, self._markers, strict=True)):
            for number in own.numbers if column.type == "number" else ():
                self._marked.setdefault(number, np.zeros(len(inputs), bool))[index] = True
        self._marked_dates = [at for at, own in enumerate(self._markers) if own.dates and inputs[at].type == "date"]
        self.matchers = {column.name: LevelMatcher(column.levels) for column in inputs if column.type == "category"}

    def rows(self, rows: Values, unknown: Unknown = "error") -> Read:
        """Objects bound by name, arrays in the order of the inputs, or the bare values of a single input."""
        _require_rows(len(rows))
        if isinstance(rows, np.ndarray):
            if rows.ndim == 2 and rows.shape[1] == len(self.names) and rows.dtype.kind in "fiu":
                if self.numeric:
                    return self.unmarked(np.ascontiguousarray(rows, np.float64)), ()
                return self._read(rows.T, unknown)
            rows = _as_list(rows)
        ordered = self.ordered(rows)
        if self.numeric and (cells := _plain_numbers(ordered, chain.from_iterable(ordered))) is not None:
            return self.unmarked(cells), ()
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

    def unmarked(self, cells: Matrix) -> Matrix:
        """The cells with NaN for each number or date that marks a missing value, as -200 may."""
        for marker, columns in self._marked.items():
            cells = np.where((cells == marker) & columns, np.nan, cells)
        for at in self._marked_dates:
            cells = cells.copy()
            cells[:, at] = self._markers[at].cleared_dates(cells[:, at])
        return cells

    def ordered(self, rows: Sequence[Any]) -> list[Any]:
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
        with_text: dict[str, list[Any]] = {}
        for column, markers, values in zip(self.inputs, self._markers, columns, strict=True):
            if column.type == "number" and (plain := _plain_column(values)) is not None:
                converted.append(plain)
                continue
            values = _as_list(values)
            if markers.words:
                values = [None if _is_marker(value, markers) else value for value in values]
            if column.type == "category":
                converted.append(self._codes(column, values, unknown, warnings))
            else:
                cell_of = date_cell if column.type == "date" else number_cell
                converted.append(cells := [cell_of(value, row, column) for row, value in enumerate(values)])
                if str in map(type, cells):
                    with_text[column.name] = cells
        if with_text:
            warnings += read_texts(with_text, self.inputs, self._reading)
        return self.unmarked(np.ascontiguousarray(np.array(converted, np.float64).T)), warnings

    def _codes(self, column: Input, values: Sequence[Any], unknown: Unknown, warnings: list[Note]) -> list[float]:
        matcher = self.matchers[column.name]
        if set(map(type, values)) == {str} and matcher.exact.keys() >= set(values):
            return list(map(matcher.exact.__getitem__, values))
        codes: list[float] = []
        # Keyed by type as well, since True, 1 and 1.0 are one dictionary key but not always one level.
        known: dict[tuple[type, Any], float] = {}
        for row, value in enumerate(values):
            try:
                code = known.get((type(value), value))
            except TypeError:
                raise not_a_level(row, column, value) from None
            if code is None:
                code = known[type(value), value] = level_cell(matcher, value, row, column, unknown)
            codes.append(code)
        if unseen := [value for (_, value), code in known.items() if code == UNSEEN]:
            message = (
                f"{quoted(column.name)} has levels that the model has not seen: {listed(unseen)}. They were scored "
                f"at the average effect, in {codes.count(UNSEEN)} of {len(codes)} rows, "
                f"first in row {codes.index(UNSEEN)}."
            )
            warnings.append(Note("unknown_category", message, column.name))
        return codes


def _require_rows(count: int) -> None:
    if not count:
        raise Invalid("There are no rows to predict. Give at least one.", "no_rows")


def _as_list(values: Values) -> Sequence[Any]:
    if not isinstance(values, np.ndarray):
        return values
    kind = values.dtype.kind
    # Nanoseconds would come back as integers.
    listed_values: list[Any] = (values.astype(f"{kind}8[us]") if kind in "Mm" else values).tolist()
    return listed_values


def _plain_numbers(values: Values, each: Iterable[Any]) -> Matrix | None:
    """All at once, when no value needs a closer look: numpy alone would take True and "1" for numbers."""
    try:
        return np.array(values, np.float64) if PLAIN_NUMBERS.issuperset(map(type, each)) else None
    except OverflowError:
        return None


def _plain_column(values: Values) -> Values | None:
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiu":
        return values
    return _plain_numbers(values, values)


def _is_marker(value: object, markers: Markers) -> bool:
    if isinstance(value, str):
        return markers.marks(value.strip())
    return isinstance(value, Real) and not isinstance(value, bool) and value in markers.numbers
