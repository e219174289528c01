"""Comma-separated tables that need no guessing: exact names and levels, and numbers as JSON would write them.

Nothing here refuses anything. None means "not certain", and the full table reader then reads the same bytes.
"""

import csv
import io
import re
from collections.abc import Sequence

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.model import Model
from linserve.model.reading.rows import RowReader
from linserve.server.codecs.fast.json_arrays import numbers
from linserve.terms.names import fold

WORD = re.compile(r"[^\W\d]")


def plain_cells(model: Model, body: bytes) -> Matrix | None:
    reader = model.reader
    header, _, lines = body.rstrip().partition(b"\n")
    # After a training file with decimal commas, 1.234 may mean a thousand and more. After one whose rows of
    # totals were skipped, the full reader skips them again.
    if not lines or model.card.options.get("decimal") == "," or model.card.options.get("totals") == "skip":
        return None
    try:
        names = next(csv.reader([header.decode()]))
        if not _is_plain_header(names):
            return None
        position = {name: index for index, name in enumerate(names)}
        places = [position[name] for name in reader.names]
        cells = _numeric_lines(lines, len(names), places) if reader.numeric else None
        return reader.unmarked(_mixed_lines(reader, lines, len(names), places) if cells is None else cells)
    except (ValueError, LookupError, csv.Error):
        return None


def _is_plain_header(names: list[str]) -> bool:
    """Distinct names that start with a letter. Only the first may be blank, as over the index that pandas writes."""
    named = names if names[0] else names[1:]
    return all(map(WORD.match, named)) and len(set(map(fold, names))) == len(names)


def _numeric_lines(lines: bytes, width: int, places: list[int]) -> Matrix | None:
    rows = lines.replace(b"\n", b"],[")
    cells = numbers(b"[[%b]]" % rows)
    # Counting the line breaks rules out brackets that were in the file itself.
    if cells is None or cells.shape != ((len(rows) - len(lines)) // 2 + 1, width):
        return None
    return cells if places == list(range(width)) else cells.take(places, axis=1)


def _mixed_lines(reader: RowReader, lines: bytes, width: int, places: list[int]) -> Matrix:
    """Any doubt raises one of the errors that `plain_cells` catches."""
    records = csv.reader(io.StringIO(lines.decode(), newline=""), strict=True, skipinitialspace=True)
    columns = list(zip(*records, strict=True))
    if len(columns) != width:
        raise ValueError("the header has another length")
    cells = np.empty((len(columns[0]), len(places)))
    for index, column in enumerate(reader.inputs):
        texts = columns[places[index]]
        if column.type == "number":
            cells[:, index] = _numbers(texts)
        else:  # A date has no matcher, since its format takes the full reader.
            cells[:, index] = list(map(reader.matchers[column.name].exact.__getitem__, texts))
    return cells


def _numbers(texts: Sequence[str]) -> Vector:
    values = numbers(f"[{','.join(texts)}]".encode())
    if values is None or values.shape != (len(texts),):
        raise ValueError("a cell is not one plain number")
    return values
