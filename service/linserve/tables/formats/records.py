"""JSON and JSON Lines: row objects, or an object of columns."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import polars as pl

from linserve.errors import Invalid, Malformed, TooLarge, quoted
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.frames import ColumnsPart
from linserve.tables.formats.header import header_of
from linserve.tables.formats.parts import Chunk, Part, Positions, Wanted
from linserve.tables.formats.values import kinds_of, piece_of_values, series_of_values
from linserve.tables.sources.text import Text
from linserve.tables.typed import no_rows

SHAPE = 'a list of row objects, such as [{"x": 1, "y": 2}], or an object of columns, such as {"x": [1], "y": [2]}'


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
    text.utf8(document, 1)
    rows = _flat_rows(document, lambda: msgspec.json.decode(document, type=list[dict[str, Any]]))
    part = records_part(rows or _unwrapped(_decoded(document, label, 1)), label)
    return ColumnsPart(label, part.header, part.columns, text.notes, Reading(encoding=text.encoding))


class LinesPart:
    """Any line may bring a new key, so opening the file reads it through once."""

    def __init__(self, text: Text) -> None:
        self.label = text.content.label
        self.notes = text.notes
        self.reading = Reading(encoding=text.encoding)
        self._text = text
        keys: dict[str, None] = {}
        count = cells = 0
        for _, rows in self._batches():
            keys |= dict.fromkeys(chain.from_iterable(rows))
            count, cells = count + len(rows), cells + sum(map(len, rows))
            _check_keys(self.label, len(keys), count, cells)
        self.header = header_of(list(keys), self.label)
        self._keys = dict(zip(self.header.names, keys, strict=True))

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        for lines, rows in self._batches():
            pieces = {name: piece_of_values(self._column(rows, name)) for name in wanted.names}
            yield Chunk(Positions(self.label, np.array(lines), "line"), pieces)

    def frames(self, wanted: Wanted) -> Iterator[pl.DataFrame]:
        kinds: dict[str, set[type]] = defaultdict(set)
        for _, rows in self._batches():
            for name in self._keys:
                kinds[name] |= kinds_of(self._column(rows, name))
        for _, rows in self._batches():
            yield pl.DataFrame({name: series_of_values(self._column(rows, name), kinds[name]) for name in self._keys})

    def _column(self, rows: Sequence[dict[str, Any]], name: str) -> list[Any]:
        key = self._keys[name]
        return [row.get(key) for row in rows]

    def _batches(self) -> Iterator[tuple[list[int], list[dict[str, Any]]]]:
        first = 1
        with self._text.open() as stream:
            while lines := stream.readlines(max(1, limits.BLOCK_BYTES // 2)):
                self._text.utf8(text := "".join(lines), first)
                numbers = [number for number, line in enumerate(lines, first) if not line.isspace()]
                if filled := [lines[number - first] for number in numbers]:
                    rows = _flat_rows(text, partial(list, map(_ROW.decode, filled)))
                    yield numbers, rows or list(map(self._row, filled, numbers))
                first += len(lines)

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
_ROW = msgspec.json.Decoder(dict[str, Any])


def _flat_rows(text: str, decode: Callable[[], list[dict[str, Any]]]) -> list[dict[str, Any]] | None:
    """The rows that msgspec decodes from `text`, several times as fast, if they are sure to hide no repeated key."""
    try:
        rows = decode()
    except (ValueError, RecursionError):
        return None
    # Every key is followed by a colon, and more exactly by one of these, so neither can be fewer than the keys were.
    keys = sum(map(len, rows))
    return rows if keys == text.count(":") or keys == sum(map(text.count, ('":', " :", "\t:", "\n:"))) else None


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
    if values and all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        return {name: list(map(column.get, values[0])) for name, column in document.items()}
    return document if len(lists) == len(values) else [document]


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
