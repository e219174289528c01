"""Reading a table in one call, and seeing its columns as plain values."""

import math
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from linserve.errors import LinserveError
from linserve.options import Reading
from linserve.tables import Upload, limits, open_source


def read(data, required=(), *, types=None, as_typed=(), target=None, **reading):
    """Text and bytes are a file's content. Columns that are not `required` are optional."""
    data = data.encode() if isinstance(data, str) else data
    with open_source(Upload(data, "t.csv") if isinstance(data, bytes) else data, Reading(**reading)) as source:
        optional = [name for name in source.names if name not in required]
        table = source.read(required, optional, types=types, as_typed=as_typed, target=target)
        left_out = {name: column.left_out.message for name, column in table.columns.items() if column.left_out}
        return SimpleNamespace(
            table=table,
            columns=table.columns,
            values={name: _values(table, column) for name, column in table.columns.items() if _has_cells(column)},
            left_out=left_out,
            notes=[note.code for note in table.notes],
            lines=[table.locate(row).line for row in range(table.rows)],
        )


def column(cells, **options):
    """The values read from a tab-separated column `x`, beside one that says nothing about decimal marks."""
    text = "x\tn\n" + "".join(f"{cell}\t{index % 2}\n" for index, cell in enumerate(cells))
    return read(text, ["x"], **options).values["x"]


def refusal(function, *args, **options):
    with pytest.raises(LinserveError) as caught:
        function(*args, **options)
    return caught.value


@contextmanager
def limited(**values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setattr(limits, name, value)
        yield


def _has_cells(column):
    return bool(column.levels) or column.type != "category" or not column.left_out


def _values(table, column):
    cells = np.concatenate([block.cells([column.name])[:, 0] for block in table.blocks]).tolist()
    return [None if math.isnan(cell) else column.levels[int(cell)] if column.levels else cell for cell in cells]
