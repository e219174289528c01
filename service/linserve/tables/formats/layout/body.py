"""The rows of data in a grid of cells: what is left without empty rows, repeated headers, footnotes and totals."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.errors import quoted
from linserve.options import Reading
from linserve.tables.formats.header import Header, Row
from linserve.tables.formats.layout.columns import Columns
from linserve.tables.formats.layout.footer import FOOTER_ROWS, Line, footer_start, is_full
from linserve.tables.formats.layout.grid import Grid, chunks_of, without_empty_rows
from linserve.tables.formats.layout.ledger import has_total_label, ledger_of
from linserve.tables.formats.layout.sums import total_rows
from linserve.tables.formats.parts import Chunk, ColumnRequest, Piece, columns_of
from linserve.tables.read_options import as_inherited
from linserve.terms.inputs import Mark
from linserve.terms.notes import Note

# A table up to this size is always searched for totals. A longer one is read again for that, once it shows a label.
REPORT_ROWS = 5000
REPORT_CELLS = 1_000_000
LISTED_ROWS = 5

Grids = Generator[Grid, None, None]
Converter = Callable[[Mapping[str, pl.Series]], Mapping[str, Piece]]


class Body:
    """`sample` holds the first rows under the header. `mark` is the likelier decimal mark."""

    def __init__(self, header: Header, sample: Sequence[Row], reading: Reading, mark: Mark = ".") -> None:
        self._header, self._names, self._mark = header, header.names, reading.decimal or mark
        self._columns = Columns(sample, len(self._names), reading.missing_values)
        self._totals = reading.totals or as_inherited(reading).usual_totals
        self._total_lines: NDArray[np.intp] | None = None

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

        if self._totals == "keep" or (wanted.predicting and self._totals is None):
            return rows()

        def without_totals() -> Iterator[Grid]:
            with closing(rows()) as grids:
                yield from self._without_totals(map(with_pieces, grids), rows)

        return without_totals()

    def _without_headers(self, grid: Grid) -> Grid:
        """Files that were joined, and printed pages, repeat the header."""
        named = [j for j, name in enumerate(self._names[:LISTED_ROWS]) if name not in self._header.unnamed]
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

    def _without_totals(self, grids: Iterator[Grid], again: Callable[[], Grids]) -> Iterator[Grid]:
        held, room = deque[Grid](), min(REPORT_ROWS, REPORT_CELLS // len(self._names))
        while room >= 0 and (grid := next(grids, None)) is not None:
            held.append(grid)
            room -= grid.frame.height
        if room >= 0:
            self._find_totals(held)
        is_noted = False
        for grid in chain((held.popleft() for _ in range(len(held))), grids):
            if self._total_lines is None and (
                self._totals == "skip" or has_total_label(grid.frame, grid.pieces, self._columns)
            ):
                self._find_totals(again())
            lines = self._total_lines
            if lines is not None and len(lines) and (at := np.isin(grid.positions.numbers, lines)).any():
                yield grid.without(at, *([] if is_noted else [_totals_note(grid, lines)]))
                is_noted = True
            else:
                yield grid

    def _find_totals(self, grids: Iterable[Grid]) -> None:
        if self._total_lines is not None:
            return
        blocks = ((g.frame, np.asarray(g.positions.numbers)) for g in map(without_empty_rows, grids) if g.frame.height)
        if (first := next(blocks, None)) is None:
            self._total_lines = np.empty(0, np.intp)
            return
        ledger, lines = ledger_of(chain([first], blocks), self._columns, self._mark)
        self._total_lines = lines[total_rows(ledger, self._totals == "skip")]


def _totals_note(grid: Grid, lines: NDArray[np.intp]) -> Note:
    place = grid.positions._replace(numbers=lines).place(0).text
    if len(lines) == 1:
        return Note("total_row_skipped", f"{place} was skipped as a row of totals. If it is data, set totals to keep.")
    others = ", ".join(map(str, lines[1:LISTED_ROWS]))
    more = f" and {len(lines) - LISTED_ROWS:,} more" if len(lines) > LISTED_ROWS else ""
    message = f"{place}, {others}{more} were skipped as rows of totals. If they are data, set totals to keep."
    return Note("total_row_skipped", message)
