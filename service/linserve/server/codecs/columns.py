"""A single column of a request as the caller wrote it, which recording needs for ids and for unseen levels.

Nothing here refuses anything, because the rows have been read already. None means that there is no such column.
"""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from linserve.options import Reading
from linserve.tables import Upload
from linserve.tables.open import open_parts
from linserve.terms.names import Names

Column = Sequence[Any] | None


def json_column(rows: Any, name: str, position: int | None) -> Column:
    """From rows, an object of columns or a split frame. Rows that are arrays hold it at `position`."""
    if isinstance(rows, dict) and isinstance(rows.get("data"), list) and (found := _split_column(rows, name, position)):
        return found
    if isinstance(rows, dict):
        column = _member(rows, name)
        return [_bare(cell) for cell in column] if isinstance(column, list) else None if column is None else [column]
    values = [_cell(row, name, position) for row in rows] if isinstance(rows, list) else []
    return values if any(value is not None for value in values) else None


def plain_csv_column(body: bytes, name: str) -> Column:
    """From a table that `fast.csv_rows` could read."""
    header, _, lines = body.rstrip().partition(b"\n")
    if (at := _position(next(csv.reader([header.decode()])), name)) is None:
        return None
    return [row[at] for row in csv.reader(io.StringIO(lines.decode(), newline=""), skipinitialspace=True)]


def table_column(upload: Upload, reading: Reading, name: str) -> Column:
    from linserve.tables.formats.parts import ColumnRequest

    with ExitStack() as stack:
        (part,) = open_parts(upload, reading, stack).parts
        if (at := _position(part.header.names, name)) is None:
            return None
        frames = part.frames(ColumnRequest([part.header.names[at]], predicting=True))
        return [value for frame in frames for value in frame.to_series(at).to_list()]


def _split_column(frame: dict[str, Any], name: str, position: int | None) -> Column:
    names = frame.get("columns")
    at = _position(names, name) if isinstance(names, list) else None
    return json_column(frame["data"], name, position if at is None else at)


def _cell(row: Any, name: str, position: int | None) -> Any:
    if isinstance(row, dict):
        return _bare(_member(row, name))
    if position is None:
        return None
    return row[position] if isinstance(row, list) else row


def _member(row: dict[str, Any], name: str) -> Any:
    return row[name] if name in row else row.get(Names(row).get(name) or name)


def _bare(cell: Any) -> Any:
    return cell[0] if isinstance(cell, list) and len(cell) == 1 else cell


def _position(names: Iterable[Any], name: str) -> int | None:
    texts = list(map(str, names))
    found = Names(texts).get(name)
    return None if found is None else texts.index(found)
