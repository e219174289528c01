"""The rows of data in a grid of cells: what is left without empty rows, repeated headers, footnotes and totals."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
import polars as pl

from linserve.errors import quoted
from linserve.options import Reading
from linserve.tables.formats.header import Header, Row
from linserve.tables.formats.layout.columns import Columns
from linserve.tables.formats.layout.footer import FOOTER_ROWS, Line, footer_start, is_full
from linserve.tables.formats.layout.grid import Grid, Grids, chunks_of, without_empty_rows
from linserve.tables.formats.layout.totals import TotalsSearch
from linserve.tables.formats.parts import Chunk, ColumnRequest, Piece, columns_of
from linserve.tables.read_options import as_inherited
from linserve.terms.inputs import Mark
from linserve.terms.notes import Note

# A repeated header is known by its first names.
COMPARED_NAMES = 5

Converter = Callable[[Mapping[str, pl.Series]], Mapping[str, Piece]]


class Body:
    """`sample` holds the first rows under the header. `mark` is the likelier decimal mark."""

    def __init__(self, header: Header, sample: Sequence[Row], reading: Reading, mark: Mark = ".") -> None:
        self._header, self._names = header, header.names
        self._columns = Columns(sample, len(self._names), reading.missing_values)
        self._totals = reading.totals or as_inherited(reading).usual_totals
        self._search = TotalsSearch(self._columns, len(self._names), reading, reading.decimal or mark)

    def chunks(self, read: Callable[[], Grids], wanted: ColumnRequest, convert: Converter) -> Iterator[Chunk]:
        """`read` gives every row under the header, as often as it is called."""

        def with_pieces(grid: Grid) -> Grid:
            columns = columns_of(grid.frame) if grid.frame.height and not grid.pieces else {}
            pieces = convert({name: columns[name] for name in wanted.names if name in columns})
            return grid._replace(pieces=pieces) if pieces else grid

        return chunks_of(map(with_pieces, self._grids(read, wanted, with_pieces)), wanted.predicting)

    def frames(self, read: Callable[[], Grids], wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        return (grid.frame for grid in self._grids(read, wanted, lambda grid: grid) if grid.frame.height)

    def _grids(
        self, read: Callable[[], Grids], wanted: ColumnRequest, with_pieces: Callable[[Grid], Grid]
    ) -> Iterator[Grid]:
        """A grid may be left with only notes."""

        def rows() -> Grids:
            # The reader has a thread, which the garbage collector must not be left to join.
            with closing(read()) as source:
                grids = map(self._without_headers, source)
                for grid in self._without_footer(grids if wanted.empty_rows else map(without_empty_rows, grids)):
                    if grid.faults and not wanted.faulty_rows:
                        raise grid.faults[min(grid.faults)]
                    yield grid

        if self._totals == "keep" or (wanted.keeps_totals and self._totals is None):
            return rows()

        def without_totals() -> Iterator[Grid]:
            with closing(rows()) as grids:
                yield from self._search.without_totals(map(with_pieces, grids), rows)

        return without_totals()

    def _without_headers(self, grid: Grid) -> Grid:
        """Files that were joined, and printed pages, repeat the header."""
        named = [j for j, name in enumerate(self._names[:COMPARED_NAMES]) if name not in self._header.unnamed]
        is_header = None
        for j in named if len(named) > 1 else ():
            series = grid.frame.to_series(j).alias("")
            if series.dtype != pl.String:
                return grid
            is_header = series == self._names[j] if is_header is None else is_header & (series == self._names[j])
            if not is_header.any():
                return grid
        if is_header is None or set(named).isdisjoint(self._columns.figures):
            return grid
        at = is_header.fill_null(False).to_numpy()
        message = f"{grid.positions.place(int(at.argmax())).text} repeats the header. Such rows were skipped."
        return grid.without(at, Note("header_row_skipped", message))

    def _without_footer(self, grids: Iterable[Grid]) -> Iterator[Grid]:
        held: deque[Grid] = deque()
        rows = 0
        for grid in grids:
            held.append(grid)
            rows += grid.frame.height
            while rows - held[0].frame.height > FOOTER_ROWS:
                rows -= held[0].frame.height
                yield held.popleft()
        numbers, lines = self._last_lines(held)
        if (start := footer_start(lines, self._columns) if len(self._names) > 1 else None) is None:
            yield from held
            return
        first, texts = numbers[start], [cell for line in lines[start:] for cell in line.cells if cell.strip()]
        for grid in held:
            own = np.asarray(grid.positions.numbers)
            notes = []
            if first in own:
                place = grid.positions.place(int((own == first).argmax())).text
                notes.append(
                    Note("footer_rows_skipped", f"{place} and below were skipped as footnotes: {quoted(texts[0])}.")
                )
            yield grid.without(own >= first, *notes)

    def _last_lines(self, grids: Sequence[Grid]) -> tuple[list[int], list[Line]]:
        """The numbers and cells of the rows from the last full one on."""
        found: deque[tuple[int, Line]] = deque()
        for grid, index in ((each, i) for each in reversed(grids) for i in reversed(range(each.frame.height))):
            number = int(grid.positions.numbers[index])
            cells = ["" if cell is None else str(cell) for cell in grid.frame.row(index)]
            breaks = "".join(cells).count("\n") if grid.positions.unit == "line" else 0
            if found and found[0][0] > number + breaks + 1:
                found[0] = found[0][0], found[0][1]._replace(is_apart=True)
            found.appendleft((number, line := Line(cells, number in grid.faults, False)))
            if len(found) > FOOTER_ROWS or is_full(line, self._columns):
                break
        return [number for number, _ in found], [line for _, line in found]
