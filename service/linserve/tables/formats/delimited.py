"""Rows of a delimited text file.

polars parses a stretch of lines when it is provably regular: one row a line, each of full length. Any other stretch
goes through the csv module, which is slower but says exactly where each row starts and how long it is.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import polars as pl

from linserve.arrays import Vector
from linserve.errors import Invalid, LinserveError
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.convert.markers import STANDARD
from linserve.tables.convert.numbers import DECIMAL, DOUBTFUL, Mark
from linserve.tables.formats.dialect import layout_of, records_of
from linserve.tables.formats.header import reach
from linserve.tables.formats.layout.body import Body
from linserve.tables.formats.layout.footer import FOOTER_ROWS
from linserve.tables.formats.layout.grid import Grid, Grids
from linserve.tables.formats.parts import Chunk, ColumnRequest, Piece, Positions, columns_of, text_piece
from linserve.tables.formats.repeats import with_copies
from linserve.tables.formats.values import EXACT_INTEGERS
from linserve.tables.sources.stretches import Stretch, count_byte, stretches_of
from linserve.tables.sources.text import Text
from linserve.tables.threads import map_on_threads
from linserve.terms.notes import Note

# polars and the csv module differ on a quote that follows a separator and a space.
LOOSE_QUOTE = re.compile(rb' "(?<=[\t;|,\n ] ")')
POWERS_OF_TEN = 10.0 ** np.arange(1, 17)
# Each call to polars has a fixed cost, so short columns are converted end to end, this many cells at a time.
JOINED_CELLS = 2**16
# polars shares one stretch among the cores. A second keeps them busy while the first is handed over.
STRETCHES_AHEAD = 2


class DelimitedPart:
    def __init__(self, text: Text, reading: Reading) -> None:
        self.label = text.content.label
        self._text = text
        self._decimal = reading.decimal
        self._layout = layout = layout_of(text, reading)
        self.header = layout.header
        self._separator_name = layout.separator.replace("\t", "tab")
        self._body = Body(layout.header, layout.sample, reading, "," if layout.separator == ";" else ".")
        self.header = with_copies(self.header, self.frames)

    @property
    def notes(self) -> Sequence[Note]:
        return (*self._text.notes, *self._layout.head.notes)

    @property
    def reading(self) -> Reading:
        return Reading(separator=self._separator_name, encoding=self._text.encoding, header=self._layout.head.header)

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        marks = self._decimal_marks(wanted)

        def pieces(columns: Mapping[str, pl.Series]) -> dict[str, Piece]:
            found = {name: _decimals(series, marks[name]) for name, series in columns.items() if name in marks}
            as_text = columns if wanted.digits_may_be_dates else wanted.verbatim
            found |= _integers(
                {name: texts for name, texts in columns.items() if not (name in found or name in as_text)}
            )
            return {name: found.get(name) or text_piece(series) for name, series in columns.items()}

        floats = {name for name, mark in marks.items() if mark == "."}
        return self._body.chunks(partial(self._grids, wanted, floats), wanted, pieces)

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        return self._body.frames(partial(self._grids, wanted, set()), wanted)

    def _decimal_marks(self, wanted: ColumnRequest) -> dict[str, Mark]:
        """The columns whose first rows leave no doubt of their decimal mark, so that they parse straight to floats."""
        sample, names = self._layout.sample, set(wanted.names).difference(wanted.verbatim)
        certain = self._decimal
        if certain is None and self._layout.separator == "," and "," not in "".join(map("".join, sample)):
            certain = "."
        marks: dict[str, Mark] = dict.fromkeys(wanted.numbers, certain) if certain else {}
        for index, name in enumerate(self.header.names):
            if name in names and name not in marks:
                cells = (row[index] for row in sample if index < len(row))
                if mark := _shown_mark(cells, certain):
                    marks[name] = mark
        return marks

    def _grids(self, wanted: ColumnRequest, floats: set[str]) -> Grids:
        stretches = stretches_of(self._text, limits.stretch_bytes(self._layout.span), self._layout.skipped_lines)

        def parse(stretch: Stretch) -> tuple[Stretch, pl.DataFrame | None]:
            return stretch, self._regular(floats, stretch)

        with closing(map_on_threads(parse, stretches, STRETCHES_AHEAD, STRETCHES_AHEAD + 1)) as parsed:
            for stretch, frame in parsed:
                if frame is not None:
                    yield Grid(frame, Positions(self.label, stretch.lines, "line"), {})
                else:
                    yield from self._irregular(stretch, (later for later, _ in parsed), wanted)

    def _regular(self, floats: set[str], stretch: Stretch) -> pl.DataFrame | None:
        """The stretch as polars parses it, if it is regular. `floats` loses the columns that hold more than numbers."""
        separator, span, names = self._layout.separator, self._layout.span, self.header.names
        data, lines = stretch.data, len(stretch.lines)
        quotes = b'"' in data
        if span == 1 or separator == " " or (quotes and (count_byte(data, b'"') % 2 or LOOSE_QUOTE.search(data))):
            return None
        frame = self._parsed(data, floats)
        if frame is None and floats and (frame := self._parsed(data, set())) is not None:
            floats -= {name for name, series in columns_of(frame).items() if name in floats and _has_text(series)}
        if frame is None or frame.height != lines:
            return None
        # polars refuses a long row but pads a short one, which then shows as a last null and a lack of separators.
        if quotes or frame.to_series(span - 1).has_nulls():
            in_cells = _occurrences(frame, separator) if quotes else 0
            if count_byte(data, separator.encode()) != lines * (span - 1) + in_cells:
                return None
        if any(series.null_count() < lines for series in frame.get_columns()[len(names) :]):
            return None
        return frame if span == len(names) else frame[:, : len(names)]

    def _parsed(self, data: bytes, floats: set[str]) -> pl.DataFrame | None:
        separator, span, names = self._layout.separator, self._layout.span, self.header.names
        types = [pl.Float64 if name in floats else pl.String for name in names] + [pl.String] * (span - len(names))
        schema = dict(zip(map(str, range(span)), types, strict=True))
        try:
            # The opening line break keeps polars from taking a first cell such as "x^2" for compressed data.
            frame = pl.read_csv(
                data, separator=separator, schema=schema, has_header=False, skip_lines=1, truncate_ragged_lines=False
            )
        except pl.exceptions.PolarsError:
            return None
        frame.columns = [*names, *(f" {index}" for index in range(len(names), span))]
        return frame

    def _irregular(self, first: Stretch, later: Iterator[Stretch], wanted: ColumnRequest) -> Iterator[Grid]:
        """The rows of `first`, and of `later` stretches for as long as a quoted cell runs on into the next one."""
        last_line = grid_end = first.lines[-1]

        def lines() -> Iterator[str]:
            nonlocal last_line
            for stretch in chain([first], later):
                last_line = stretch.lines[-1]
                yield from stretch.texts()

        rows: dict[int, list[str]] = {}
        for line, last, cells in records_of(lines(), self._layout.separator, self.label, first.lines[0]):
            rows[line] = cells
            if last >= grid_end:
                if (grid := self._grid_of(rows, wanted)).frame.height:
                    yield grid
                if last == last_line:
                    return
                rows, grid_end = {}, last_line

    def _grid_of(self, rows: Mapping[int, list[str]], wanted: ColumnRequest) -> Grid:
        """`rows` are by their first line. One of the wrong length is padded or cut, and listed as a fault."""
        width = len(self.header.names)
        kept: dict[int, list[str]] = {}
        faults: dict[int, LinserveError] = {}
        for line, cells in rows.items():
            if len(cells) == width:
                kept[line] = cells
            elif reach(cells) or width == 1:
                if 0 < len(cells) < width or reach(cells) > width:
                    faults[line] = self._wrong_length(cells, line)
                    # A few such lines may yet turn out to be footnotes.
                    if len(faults) > FOOTER_ROWS and not wanted.faulty_rows:
                        raise faults[min(faults)]
                kept[line] = [*cells, *[""] * width][:width]
        frame = pl.DataFrame(list(kept.values()), dict.fromkeys(self.header.names, pl.String), orient="row")
        return Grid(frame.select(pl.all().replace("", None)), Positions(self.label, np.array([*kept]), "line"), faults)

    def _wrong_length(self, cells: Sequence[str], line: int) -> Invalid:
        width, separator = len(self.header.names), self._separator_name
        advice = "Add the missing cells" if len(cells) < width else "Quote any cell that holds the separator"
        message = (
            f"{self.label} line {line} has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, but the header has "
            f"{width}. {advice}, remove the line, or set separator if it is not {separator!r}."
        )
        return Invalid(message, "wrong_length", line=line)


def _has_text(series: pl.Series) -> bool:
    return series.cast(pl.Float64, strict=False).null_count() > series.null_count()


def _occurrences(frame: pl.DataFrame, separator: str) -> int:
    counts = frame.select(pl.col(pl.String).str.count_matches(separator, literal=True).sum())
    return sum(counts.row(0)) if counts.width else 0


def _shown_mark(cells: Iterable[str], certain: Mark | None) -> Mark | None:
    """The decimal mark of cells that are all numbers or missing, if any of them shows it."""
    found = None
    for cell in cells:
        if DECIMAL.fullmatch(cell):
            mark: Mark = "," if "," in cell else "."
            if found is None and (mark == certain or not (certain or DOUBTFUL.fullmatch(cell))):
                found = mark
        elif cell and not cell.lstrip("+-").isdigit() and cell.lower() not in STANDARD:
            return None
    return found


def _decimals(series: pl.Series, mark: Mark) -> Piece:
    if series.dtype == pl.Float64:
        return Piece(series.to_numpy(), kind="point")
    # Beside a decimal comma a point separates thousands, and such a cell stays text for a closer look.
    pointed = series if mark == "." else series.str.replace_many({",": ".", ".": "_"})
    return text_piece(series, pointed.cast(pl.Float64, strict=False).to_numpy(), "point" if mark == "." else "comma")


def _integers(columns: Mapping[str, pl.Series]) -> dict[str, Piece]:
    """The pieces of those columns of text that hold an integer."""
    names, found = list(columns), {}
    step = max(1, JOINED_CELLS // len(columns[names[0]])) if names else 1
    for some in (names[at : at + step] for at in range(0, len(names), step)):
        if (cells := _exact_integers(pl.concat([columns[name] for name in some]))) is None:
            continue
        by_column = cells.reshape(len(some), -1)
        for name, values, untyped in zip(some, by_column, np.isnan(by_column).sum(axis=1).tolist(), strict=True):
            if untyped < len(values):
                found[name] = text_piece(columns[name], values) if untyped else Piece(values)
    return found


def _exact_integers(texts: pl.Series) -> Vector | None:
    """NaN where typing a cell would lose a leading zero, a sign or a digit. None if no cell is an integer."""
    integers = texts.cast(pl.Int64, strict=False)
    if integers.null_count() == len(texts):
        return None
    values = integers.cast(pl.Float64).to_numpy()
    sizes = np.abs(values)
    length = np.searchsorted(POWERS_OF_TEN, sizes, side="right") + 1 + (values < 0)
    exact = (length == texts.str.len_bytes().to_numpy()) & (sizes < EXACT_INTEGERS)
    return values if exact.all() else np.where(exact, values, np.nan)
