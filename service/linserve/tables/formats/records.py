"""JSON and JSON Lines: row objects, or an object of columns."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from types import GenericAlias
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from linserve.errors import Invalid, Malformed, TooLarge, quoted
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.frames import ColumnsPart, piece_of_column
from linserve.tables.formats.header import header_of
from linserve.tables.formats.parts import Chunk, ColumnRequest, Part, Positions
from linserve.tables.formats.quick_json import flat_rows, shallow_document, uniform_rows
from linserve.tables.formats.values import kinds_of, series_of_values
from linserve.tables.sources.text import Text
from linserve.tables.typed import no_rows

SHAPE = 'a list of row objects, such as [{"x": 1, "y": 2}], or an object of columns, such as {"x": [1], "y": [2]}'
FIRST_ROW = re.compile(r"\s*\[\s*(?=\{)")


def records_part(value: Any, label: str = "") -> ColumnsPart:
    subject = label or "The data"
    if isinstance(value, Mapping):
        columns = _columns(value, subject)
    elif isinstance(value, list | tuple):
        columns = _transposed(value, subject)
    else:
        raise Invalid(f"{subject} must be {SHAPE}.", "invalid_data")
    if not columns:
        raise no_rows(subject)
    return ColumnsPart(label, header_of(list(columns), subject), list(columns.values()))


def json_part(text: Text) -> Part:
    """A file is JSON Lines when its first line is a whole object and another follows."""
    label = text.content.label
    with text.open() as stream:
        lines = (line.strip() for line in iter(lambda: stream.readline(limits.MAX_LINE_BYTES), "") if line.strip())
        first, second = next(lines, ""), next(lines, "")
    if first.startswith("{") and first.endswith("}") and second.startswith("{"):
        return LinesPart(text)
    if text.content.size > limits.MAX_DOCUMENT_BYTES:
        raise limits.too_large(label, limits.MAX_DOCUMENT_BYTES, "Save it as JSON Lines, CSV or Parquet, which stream.")
    with text.open() as stream:
        document = stream.read()
    text.utf8(document)
    part = _uniform_part(document, label) or records_part(
        _unwrapped(shallow_document(document) or _decoded(document, label, 1)), label
    )
    return ColumnsPart(label, part.header, part.columns, text.notes, Reading(encoding=text.encoding))


def _uniform_part(document: str, label: str) -> ColumnsPart | None:
    """The table, if the document is a list of rows that are all like the first."""
    if not (opening := FIRST_ROW.match(document)) or not (first := _first_row(document, opening.end(), label)):
        return None
    rows = uniform_rows(document, first, lambda row: msgspec.json.decode(document, type=GenericAlias(list, row)))
    return ColumnsPart(label, header_of(list(first), label), list(map(rows.column, first))) if rows else None


def _first_row(text: str, start: int, label: str) -> dict[str, Any]:
    """The object at `start`, if there is a sound one."""
    try:
        row = json.JSONDecoder().raw_decode(text, start)[0]
    except (ValueError, RecursionError):
        return {}
    if not isinstance(row, dict):
        return {}
    limits.check_columns(label, len(row))
    return row


class _Batch(NamedTuple):
    """Some lines' numbers, the keys that they use, and how many values they hold.

    `values` gives a key's column as a list, and `column` may give it as an array.
    """

    lines: list[int]
    keys: list[str]
    cells: int
    values: Callable[[str], list[Any]]
    column: Callable[[str], Any]


class LinesPart:
    """Any line may bring a new key, so opening the file reads it through once."""

    def __init__(self, text: Text) -> None:
        self.label = text.content.label
        self.notes = text.notes
        self.reading = Reading(encoding=text.encoding)
        self._text = text
        keys: dict[str, None] = {}
        count = cells = 0
        for batch in self._batches():
            keys |= dict.fromkeys(batch.keys)
            count, cells = count + len(batch.lines), cells + batch.cells
            _check_keys(self.label, len(keys), count, cells)
        self.header = header_of(list(keys), self.label)
        self._keys = dict(zip(self.header.names, keys, strict=True))

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        for batch in self._batches():
            pieces = {name: piece_of_column(batch.column(self._keys[name])) for name in wanted.names}
            yield Chunk(Positions(self.label, np.array(batch.lines), "line"), pieces)

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        kinds: dict[str, set[type]] = defaultdict(set)
        for batch in self._batches():
            for key in self._keys.values():
                kinds[key] |= kinds_of(batch.values(key))
        for batch in self._batches():
            yield pl.DataFrame({name: series_of_values(batch.values(k), kinds[k]) for name, k in self._keys.items()})

    def _batches(self) -> Iterator[_Batch]:
        first = 1
        with self._text.open() as stream:
            while lines := stream.readlines(max(1, limits.BLOCK_BYTES // 2)):
                self._text.utf8(text := "".join(lines))
                if numbers := [number for number, line in enumerate(lines, first) if not line.isspace()]:
                    yield self._batch(text, [lines[number - first] for number in numbers], numbers)
                first += len(lines)

    def _batch(self, text: str, lines: list[str], numbers: list[int]) -> _Batch:
        def decode(row: Any) -> list[Any]:
            return list(map(msgspec.json.Decoder(row).decode, lines))

        first = _first_row(lines[0].lstrip(), 0, self.label)
        if uniform := uniform_rows(text, first, decode):
            return _Batch(numbers, list(first), len(first) * len(lines), uniform.values, uniform.column)
        rows = flat_rows(text, decode) or list(map(self._row, lines, numbers))

        def values(key: str) -> list[Any]:
            return [row.get(key) for row in rows]

        return _Batch(numbers, list(dict.fromkeys(chain.from_iterable(rows))), sum(map(len, rows)), values, values)

    def _row(self, line: str, number: int) -> dict[str, Any]:
        row = _decoded(line.rstrip(), self.label, number)
        if not isinstance(row, dict):
            message = f'{self.label} line {number} is not an object. Each line must be like {{"x": 1, "y": 2}}.'
            raise Invalid(message, "invalid_data", line=number)
        return row


class _RepeatedKey(Exception):
    pass


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        raise _RepeatedKey(next(key for key, _ in pairs if result.pop(key, result) is result))
    return result


# The standard decoder, because it alone shows repeated keys, and reads the NaN that Python writes.
_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _decoded(document: str, label: str, first_line: int) -> Any:
    try:
        return _DECODER.decode(document)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        message = f"{label} line {line} is not valid JSON at character {error.colno}: {error.msg}."
        raise Malformed(message, "malformed_json", line=line) from None
    except _RepeatedKey as error:
        message = f"{label} has an object with the key {quoted(error)} twice. Rename or remove one."
        raise Invalid(message, "duplicate_column", column=str(error)[:200]) from None
    except RecursionError:
        raise TooLarge(f"{label} is nested too deeply. It must be {SHAPE}.", "json_too_deep") from None
    except ValueError:
        raise Malformed(f"{label} holds a number with thousands of digits. Fix it.", "malformed_json") from None


def _unwrapped(document: Any) -> Any:
    """The table inside a file's document: under a key such as "data", as pandas saves it, or a lone row."""
    if not isinstance(document, dict):
        return document
    values = list(document.values())
    names, rows = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(_is_row(row, len(names)) for row in rows):
        return {name: [row[index] for row in rows] for index, name in enumerate(header_of(names, "The table").names)}
    lists = [value for value in values if isinstance(value, list)]
    tables = [value for value in lists if value and isinstance(value[0], dict)]
    if len(tables) == 1 and (len(lists) < len(values) or len(lists) == 1):
        return tables[0]
    if values and all(isinstance(value, dict) for value in values):
        index = list(values[0])
        columns = {name: _in_order(column, index) for name, column in document.items()}
        if None not in columns.values():
            return columns
    return document if len(lists) == len(values) else [document]


def _in_order(column: dict[str, Any], index: list[str]) -> list[Any] | None:
    """The column's values under the keys in `index`, if it has just those. As a rule it has them in that order."""
    if list(column) == index:
        return list(column.values())
    return list(map(column.get, index)) if column.keys() == set(index) else None


def _is_row(value: Any, width: int) -> bool:
    return isinstance(value, list) and len(value) == width


def _columns(value: Mapping[Any, Any], subject: str) -> dict[Any, Any]:
    for name, column in value.items():
        if not isinstance(column, list | tuple | range) and len(getattr(column, "shape", ())) != 1:
            raise Invalid(f"{subject} must be {SHAPE}, but {quoted(name)} is not a list.", "invalid_data")
        if len(column) != len(first := next(iter(value.values()))):
            message = (
                f"{subject} has {len(column):,} values under {quoted(name)}, but {len(first):,} under "
                f"{quoted(next(iter(value)))}. Give every column the same length."
            )
            raise Invalid(message, "wrong_length", column=str(name)[:200])
    return dict(value)


def _transposed(rows: Sequence[Any], subject: str) -> dict[Any, Any]:
    for index, row in enumerate(rows):
        if type(row) is not dict and not isinstance(row, Mapping):
            raise Invalid(f"{subject} must be {SHAPE}, but row {index} is not an object.", "invalid_data", row=index)
    keys = dict.fromkeys(chain.from_iterable(rows))
    _check_keys(subject, len(keys), len(rows), sum(map(len, rows)))
    return {key: [row.get(key) for row in rows] for key in keys}


def _check_keys(subject: str, keys: int, rows: int, cells: int) -> None:
    """Every key becomes a column in every row, which a few bytes of JSON could make enormous."""
    limits.check_columns(subject, keys)
    if keys * rows > max(limits.MIB, 100 * cells):
        raise Invalid(f"{subject} has rows that share almost no keys. Give every row the same keys.", "invalid_data")
