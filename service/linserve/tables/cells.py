"""Cells in a fitted model's order and level codes."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Literal

import numpy as np

from linserve.arrays import Matrix
from linserve.options import Reading
from linserve.tables.open import open_parts
from linserve.tables.plain_numbers import plain_numbers
from linserve.tables.read_options import UNSET
from linserve.tables.table import Block, Table
from linserve.terms.inputs import Input
from linserve.terms.levels import Recoding
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note


class CellReader:
    """Reads the blocks of a table, whose columns have the types of `inputs`, for a model with those inputs."""

    def __init__(self, table: Table, inputs: Sequence[Input]) -> None:
        self._names = [column.name for column in inputs]
        if not all(map(table.columns.__contains__, self._names)):
            names = Names(table.columns)
            self._names = [names.require(name, "an input of the model") for name in self._names]
        self._recodings = {}
        for index, column in enumerate(inputs):
            if column.type == "category" and (levels := table.columns[self._names[index]].levels) != column.levels:
                self._recodings[index] = Recoding(levels, column.levels)

    def cells(self, block: Block) -> Matrix:
        """UNSEEN for a level that the model does not know, and NaN for a missing value."""
        cells = block.cells(self._names)
        if self._recodings:
            cells = np.require(cells, requirements=["W", "O"])
        for index, recoding in self._recodings.items():
            cells[:, index] = recoding(cells[:, index])
        return cells


def read_cells(
    data: Any,
    inputs: Sequence[Input],
    reading: Reading = UNSET,
    unknown: Literal["error", "average"] = "error",
) -> tuple[Matrix, list[Note]]:
    """A whole table's cells and any warnings. The first fault is refused by its place and column."""
    if not reading.missing_values and (cells := _finite_numbers(data, inputs)) is not None:
        return cells, []
    from linserve.tables.convert.inputs import InputReader

    with ExitStack() as stack:
        reader = InputReader(open_parts(data, reading, stack), inputs, unknown == "average")
        return reader.cells(), reader.warnings


def _finite_numbers(frame: Any, inputs: Sequence[Input]) -> Matrix | None:
    """A frame's own matrix, if it has the inputs by their exact names and nothing in them needs a closer look."""
    if not (hasattr(frame, "to_numpy") and hasattr(frame, "columns")) or any(c.type != "number" for c in inputs):
        return None
    names, own = [column.name for column in inputs], list(frame.columns)
    if own != names:
        if not set(names) <= set(own) or len({fold(str(name)) for name in own}) < len(own):
            return None
        frame = frame[names]
    if (cells := plain_numbers(frame)) is None:
        return None
    numbers: Matrix = cells.astype(np.float64, copy=False)
    flat = numbers.ravel("K")
    return numbers if len(flat) and np.isfinite(np.vdot(flat, flat)) else None
