"""A table that has been read."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec import Struct

from linserve.arrays import Vector
from linserve.errors import Invalid
from linserve.options import Reading
from linserve.tables.infer.usable import SAMPLE_ROWS
from linserve.tables.table import Block, Column, Place
from linserve.terms.notes import Note


class TypedTable(Struct, frozen=True):
    """The one implementation of `table.Table`."""

    rows: int
    columns: Mapping[str, Column]
    blocks: Sequence[Block]
    notes: Sequence[Note]
    reading: Reading
    fingerprint: str
    place_of: Callable[[int], Place]

    def locate(self, row: int) -> Place:
        return self.place_of(int(row))


def leading_cells(blocks: Sequence[Block], name: str) -> Vector:
    """A column's first cells, the same whatever the block size."""
    return np.concatenate([b.cells([name])[:, 0] for b in blocks if b.start < SAMPLE_ROWS])[:SAMPLE_ROWS]


def fault_at(place: Place, message: str, code: str, column: str | None = None) -> Invalid:
    return Invalid(f"{place.text}: {message}", code, place.row, place.line, column)


def no_rows(label: str) -> Invalid:
    return Invalid(f"{label} has no rows of data. It needs a header and at least one row.", "empty_table")
