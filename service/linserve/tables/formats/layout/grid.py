"""A block of a delimited file's or a worksheet's rows, and the chunks that such blocks become."""

from collections.abc import Generator, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.errors import LinserveError
from linserve.tables.formats.parts import Chunk, Piece, Positions
from linserve.terms.notes import Note


class Grid(NamedTuple):
    """`faults` are by line. `first_gap` is the line of the first empty row that was skipped.

    `pieces` holds the wanted columns, once they have been converted.
    """

    frame: pl.DataFrame
    positions: Positions
    faults: Mapping[int, LinserveError]
    first_gap: int | None = None
    notes: tuple[Note, ...] = ()
    pieces: Mapping[str, Piece] = MappingProxyType({})

    def without(self, skipped: NDArray[np.bool_], *notes: Note) -> "Grid":
        """The grid without these rows and their faults."""
        numbers = np.asarray(self.positions.numbers)
        lines = set(numbers[skipped].tolist())
        return Grid(
            self.frame.filter(~skipped),
            self.positions._replace(numbers=numbers[~skipped]),
            {line: fault for line, fault in self.faults.items() if line not in lines},
            self.first_gap,
            (*self.notes, *notes),
        )


Grids = Generator[Grid, None, None]


def without_empty_rows(grid: Grid) -> Grid:
    empty = np.ones(grid.frame.height, bool)
    for series in (grid.frame.to_series(index).alias("") for index in range(grid.frame.width)):
        if series.dtype != pl.String and not series.has_nulls():
            return grid
        blank = series.is_null() if series.dtype != pl.String else series.str.strip_chars().fill_null("") == ""
        empty &= blank.to_numpy()
        if not empty.any():
            return grid
    return grid.without(empty)._replace(faults=grid.faults, first_gap=int(grid.positions.numbers[empty.argmax()]))


def chunks_of(grids: Iterator[Grid], predicting: bool) -> Iterator[Chunk]:
    gap, is_noted = None, not predicting
    for grid in grids:
        notes, gap = grid.notes, gap or grid.first_gap
        # Empty rows at the end of the table put no prediction out of step with its row.
        if not is_noted and gap and grid.frame.height and gap < grid.positions.numbers[-1]:
            place = grid.positions._replace(numbers=np.array([gap])).place(0)
            message = f"Empty rows were skipped and have no prediction, first at {place.text}."
            notes, is_noted = (*notes, Note("empty_rows_skipped", message)), True
        yield Chunk(grid.positions, grid.pieces, grid.faults, notes)
