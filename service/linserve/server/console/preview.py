"""A dropped file's columns, typed by the reader that training uses."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.report.figures import figure
from linserve.report.wording import counted, shown
from linserve.server.jobs.submission import Submission
from linserve.store import Store
from linserve.tables import Column, Source, Table, open_source
from linserve.terms.inputs import InputType
from linserve.terms.names import Names, fold
from linserve.training.like.options import Like, inherited_options

# Each faulty column costs another pass over the file, so the search for more ends after this many seconds.
FAULT_SEARCH_SECONDS = 10
SHOWN_LEVELS = 4


class ColumnPreview(NamedTuple):
    """One column of a preview.

    `left_out` says why training would skip the column, and `fault` why it would refuse it.

    The last three fields are how its row of the table starts.
    """

    name: str
    type: str = ""
    values: str = ""
    missing: int = 0
    left_out: str = ""
    fault: str = ""
    is_ticked: bool = True
    is_target: bool = False
    is_categorical: bool = False


class Preview(NamedTuple):
    """`rows` is None when faults kept the table from being read.

    `absent` are the inputs of the version being retrained that the file lacks. `fault` is why a workbook's sheet was
    refused, which must not hide its other `sheets`.
    """

    rows: int | None = None
    columns: tuple[ColumnPreview, ...] = ()
    notes: tuple[str, ...] = ()
    absent: tuple[str, ...] = ()
    sheets: tuple[str, ...] = ()
    sheet: str | None = None
    fault: str = ""


def preview(submission: Submission, store: Store) -> Preview:
    """It runs in a side process. With `like` among the fields, the file is read as that retrain would read it."""
    from linserve.tables.formats.detect import sheet_names

    earlier = None
    if any(key == "like" for key, _ in submission.fields):
        data, options = submission.for_training()
        earlier = store.load(str(options.like), training_data=False)
        reading = Like(earlier, options).reading
    else:
        data, reading = submission.for_evaluating()
    sheets = tuple(sheet_names(submission.files[0][1])) if submission.files else ()
    try:
        with open_source(data, reading) as source:
            return _preview(source, earlier)._replace(sheets=sheets)
    except LinserveError as error:
        if not sheets:
            raise
        return Preview(sheets=sheets, fault=error.message)


def _preview(source: Source, earlier: Model | None) -> Preview:
    names, inputs = Names(source.names), earlier.card.inputs if earlier else ()
    categorical = set(map(fold, inherited_options(earlier).get("categorical", ()))) if earlier else set()
    types = {name: column.type for column in inputs if (name := names.get(column.name))}
    table, faults = _read(source, {name: kind for name, kind in types.items() if fold(name) not in categorical})
    columns = [
        _described(table.columns[name])
        if table and name not in faults
        else ColumnPreview(name, fault=faults.get(name, ""))
        for name in source.names
    ]
    if earlier:
        target = names.get(earlier.card.target)
        columns = [
            c._replace(
                is_ticked=c.name in types,
                is_target=c.name == target,
                is_categorical=fold(c.name) in categorical,
            )
            for c in columns
        ]
    found = Preview(columns=tuple(columns), absent=tuple(c.name for c in inputs if not names.get(c.name)))
    if table is None:
        return found
    # The page's picker says which sheet was read.
    notes = tuple(note.message for note in table.notes if note.code != "sheet_chosen")
    return found._replace(rows=table.rows, notes=notes, sheet=table.reading.sheet)


def _read(source: Source, types: Mapping[str, InputType]) -> tuple[Table | None, dict[str, str]]:
    """The table without its faulty columns, and their faults. A bad cell may be in a column that nobody wants."""
    faults: dict[str, str] = {}
    names, deadline = list(source.names), time.monotonic() + FAULT_SEARCH_SECONDS
    while names and (len(faults) < 2 or time.monotonic() < deadline):
        try:
            return source.read([], names, types={name: types[name] for name in names if name in types}), faults
        except LinserveError as error:
            if error.column is None or error.column not in names:
                raise
            faults[error.column] = error.message
            names.remove(error.column)
    return None, faults


def _described(column: Column) -> ColumnPreview:
    left_out = column.left_out.message if column.left_out else ""
    return ColumnPreview(column.name, column.type, _values(column), column.missing, left_out, is_ticked=not left_out)


def _values(column: Column) -> str:
    if column.type == "category":
        first = ", ".join(shown(level, 24) for level in column.levels[:SHOWN_LEVELS])
        return f"{first}, … ({counted(len(column.levels), 'level')})" if column.levels[SHOWN_LEVELS:] else first
    if np.isnan(column.low):
        return ""
    ends = (column.low, column.high)
    if column.type == "date":
        return " to ".join(str(np.datetime64(int(end // 1), "D")) for end in ends)
    return " to ".join(map(figure, ends)) + (f" {column.unit}" if column.unit else "")
