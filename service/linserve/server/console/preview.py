"""A dropped file's columns, typed by the reader that training uses."""

from typing import NamedTuple

import numpy as np

from linserve.errors import Invalid, quoted
from linserve.report.figures import figure
from linserve.report.wording import counted, shown
from linserve.server.jobs.submission import Submission
from linserve.tables import Column, Source, Table, open_source

# Each faulty column costs another pass over the file.
MOST_FAULTS = 5
SHOWN_LEVELS = 4


class Described(NamedTuple):
    """`left_out` says why training would skip the column, and `fault` why it would refuse it."""

    name: str
    type: str = "number"
    values: str = ""
    missing: int = 0
    left_out: str = ""
    fault: str = ""


class Preview(NamedTuple):
    rows: int
    columns: list[Described]
    notes: list[str]


def preview(submission: Submission) -> Preview:
    """It runs in a side process."""
    with open_source(*submission.for_evaluating()) as source:
        table, faults = _read(source)
        columns = [
            Described(name, "", fault=faults[name]) if name in faults else _described(table.columns[name])
            for name in source.names
        ]
        return Preview(table.rows, columns, [note.message for note in table.notes])


def _read(source: Source) -> tuple[Table, dict[str, str]]:
    """One bad cell does not hide the table, since its column may be one that nobody wants."""
    faults: dict[str, str] = {}
    while True:
        names = [name for name in source.names if name not in faults]
        try:
            return source.read([], names), faults
        except Invalid as error:
            if error.column is None or error.column not in names or len(faults) == MOST_FAULTS or len(names) == 1:
                raise
            faults[error.column] = error.message


def _described(column: Column) -> Described:
    note = column.left_out.message if column.left_out else ""
    left_out = note.replace(f"{quoted(column.name)} was left out", "Left out").replace("Name it in features", "Tick it")
    return Described(column.name, column.type, _values(column), column.missing, left_out)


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
