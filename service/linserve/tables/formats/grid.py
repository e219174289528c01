"""What delimited files and worksheets share: rows that are not data, such as empty ones and a closing total."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from linserve.errors import LinserveError, listed
from linserve.tables.formats.parts import Chunk, Piece, Positions, Wanted, columns_of
from linserve.tables.formats.totals import total_labels
from linserve.terms.notes import Note

# Of each earlier block, this many rows show whether a word for a total is an ordinary level.
LABEL_ROWS = 200


class Grid(NamedTuple):
    """`first_gap` is the line of the first empty row that was skipped."""

    frame: pl.DataFrame
    positions: Positions
    faults: Mapping[int, LinserveError]
    first_gap: int | None = None


def without_empty_rows(grid: Grid) -> Grid:
    columns = columns_of(grid.frame).values()
    if any(series.dtype != pl.String and not series.has_nulls() for series in columns):
        return grid
    empty = np.ones(grid.frame.height, bool)
    for series in columns:
        blank = series.is_null() if series.dtype != pl.String else series.str.strip_chars().fill_null("") == ""
        empty &= blank.to_numpy()
        if not empty.any():
            return grid
    positions = grid.positions._replace(numbers=np.asarray(grid.positions.numbers)[~empty])
    return Grid(grid.frame.filter(~empty), positions, grid.faults, int(grid.positions.numbers[empty.argmax()]))


def chunks_of(grids: Iterator[Grid], wanted: Wanted, piece: Callable[[str, pl.Series], Piece]) -> Iterator[Chunk]:
    names = set(wanted.names)
    labels_above: set[str] = set()
    for grid, following in pairwise(chain(grids, [None])):
        assert grid is not None
        notes: tuple[Note, ...] = ()
        if wanted.predicting:
            notes = _gap_notes(grid, is_last=following is None)
        elif following is None:
            grid, notes = _without_total(grid, labels_above)
        else:
            labels_above |= total_labels(grid.frame.tail(LABEL_ROWS))
        pieces = {name: piece(name, series) for name, series in columns_of(grid.frame).items() if name in names}
        yield Chunk(grid.positions, pieces, grid.faults, notes)


def _gap_notes(grid: Grid, is_last: bool) -> tuple[Note, ...]:
    """Empty rows at the end of the table put no prediction out of step with its row."""
    if grid.first_gap is None or (is_last and grid.first_gap > grid.positions.numbers[-1]):
        return ()
    place = grid.positions._replace(numbers=np.array([grid.first_gap])).place(0)
    return (Note("empty_rows_skipped", f"Empty rows were skipped and have no prediction, first at {place.text}."),)


def _without_total(grid: Grid, labels_above: set[str]) -> tuple[Grid, tuple[Note, ...]]:
    """A last row with a word such as Total is dropped, unless that word is also a level above it."""
    above, labels = grid.frame.head(-1), total_labels(grid.frame.tail(1))
    if not labels or not (labels := labels - labels_above - total_labels(above)):
        return grid, ()
    message = f"{grid.positions.place(-1).text} was skipped: it is labelled {listed(labels)}, like a row of totals."
    positions = grid.positions._replace(numbers=grid.positions.numbers[:-1])
    return Grid(above, positions, grid.faults), (Note("total_row_skipped", message),)
