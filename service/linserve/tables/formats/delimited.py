"""Rows of a delimited text file.

polars parses a stretch of lines when it is provably regular: one row a line, each of full length. Any other stretch
goes through the csv module, which is slower but says exactly where each row starts and how long it is.
"""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
from linserve.tables.formats.dialect import layout_of, long_line, records_of
from linserve.tables.formats.header import reach
from linserve.tables.formats.layout.body import Body, Grids
from linserve.tables.formats.layout.footer import FOOTER_ROWS
from linserve.tables.formats.layout.grid import Grid
from linserve.tables.formats.parts import Chunk, ColumnRequest, Piece, Positions, columns_of, text_piece
from linserve.tables.formats.values import EXACT_INTEGERS
from linserve.tables.sources.text import Text

# polars and the csv module differ on a quote that follows a separator and a space.
LOOSE_QUOTE = re.compile(rb' "(?<=[\t;|,\n ] ")')
POWERS_OF_TEN = 10.0 ** np.arange(1, 17)
# Each call to polars has a fixed cost, so short columns are converted end to end, this many cells at a time.
JOINED_CELLS = 2**16


class DelimitedPart:
    def __init__(self, text: Text, reading: Reading) -> None:
        self.label = text.content.label
        self._text = text
        self._decimal = reading.decimal
        self._layout = layout = layout_of(text, reading)
        self.header = layout.header
        self.notes = (*text.notes, *layout.head.notes)
        separator = layout.separator.replace("\t", "tab")
        self.reading = Reading(separator=separator, encoding=text.encoding, header=layout.head.header)
        self._body = Body(layout.header, layout.sample, reading, "," if separator == ";" else ".")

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
        """While a thread parses one stretch, the caller works on the one before, and then the next is read."""
        with self._text.open() as stream, ThreadPoolExecutor(1, "linserve-parse") as parser:
            for _ in range(self._layout.skipped_lines):
                stream.readline()
            line = self._layout.skipped_lines + 1
            # Scoring holds every cell as text, which takes several times the room of the numbers.
            size = max(1, limits.stretch_bytes(self._layout.span) // (2 if wanted.predicting else 1))
            next_lines = partial(self._next_lines, stream, size)
            text = next_lines(line)
            parsed = _begun(parser, partial(self._regular, text, line, floats))
            while text:
                ahead = next_lines(line, text)
                if (frame := parsed()) is not None:
                    grid = Grid(frame, Positions(self.label, range(line, line + frame.height), "line"), {})
                    line += frame.height
                else:
                    rest = io.StringIO(ahead)
                    grid, line = self._irregular(text, line, chain(rest, stream), wanted)
                    ahead = rest.read() or next_lines(line)
                if text := ahead:
                    parsed = _begun(parser, partial(self._regular, text, line, floats))
                if grid.frame.height:
                    yield grid

    def _next_lines(self, stream: io.TextIOWrapper, size: int, line: int, before: str = "") -> str:
        """The stretch that follows `before`, which starts at `line`."""
        text = stream.read(size)
        if text and not text.endswith("\n"):
            rest = stream.readline(limits.MAX_LINE_BYTES)
            if len(rest) == limits.MAX_LINE_BYTES:
                raise long_line(self.label, line + before.count("\n") + text.count("\n"))
            text += rest if rest.endswith("\n") else rest + "\n"
        # DOS programs end a file with Ctrl-Z.
        return text[:-2].removesuffix("\n") + "\n" if text.endswith("\x1a\n") else text

    def _regular(self, text: str, line: int, floats: set[str]) -> pl.DataFrame | None:
        """`floats` loses the columns that turn out to hold more than numbers."""
        separator, span, names = self._layout.separator.encode(), self._layout.span, self.header.names
        data = self._text.utf8(text, line)
        codes = np.frombuffer(data, np.uint8)
        lines, separators = np.count_nonzero(codes == 10), np.count_nonzero(codes == separator[0])
        quotes = b'"' in data
        if quotes and (np.count_nonzero(codes == 34) % 2 or LOOSE_QUOTE.search(data)):
            return None
        if span == 1 or separator == b" " or (not quotes and separators != lines * (span - 1)):
            return None
        frame = self._parsed(data, floats)
        if frame is None and floats and (frame := self._parsed(data, set())) is not None:
            floats -= {name for name, series in columns_of(frame).items() if name in floats and _has_text(series)}
        if frame is None or frame.height != lines:
            return None
        # polars refuses a long row but pads a short one, which then shows as a lack of separators.
        if separators != lines * (span - 1) + (_occurrences(frame, self._layout.separator) if quotes else 0):
            return None
        if any(series.null_count() < lines for series in frame.get_columns()[len(names) :]):
            return None
        return frame if span == len(names) else frame[:, : len(names)]

    def _parsed(self, data: bytes, floats: set[str]) -> pl.DataFrame | None:
        separator, span, names = self._layout.separator, self._layout.span, self.header.names
        types = [pl.Float64 if name in floats else pl.String for name in names] + [pl.String] * (span - len(names))
        # A header of our own, or polars would take a stretch that starts with "x^" for compressed data.
        header = separator.join(map(str, range(span))).encode() + b"\n"
        try:
            schema = dict(zip(map(str, range(span)), types, strict=True))
            frame = pl.read_csv(header + data, separator=separator, schema=schema, truncate_ragged_lines=False)
        except pl.exceptions.PolarsError:
            return None
        frame.columns = [*names, *(f" {index}" for index in range(len(names), span))]
        return frame

    def _irregular(self, text: str, first: int, stream: Iterable[str], wanted: ColumnRequest) -> tuple[Grid, int]:
        """The rows that start in `text`, the last of which may run on into `stream`, and the next line."""
        width, end = len(self.header.names), first + text.count("\n") - 1
        rows: list[Sequence[str]] = []
        lines: list[int] = []
        faults: dict[int, LinserveError] = {}
        more = (self._text.utf8(line, number).decode() for number, line in enumerate(stream, end + 1))
        last = end
        for line, last, cells in records_of(chain(io.StringIO(text), more), self._layout.separator, self.label, first):
            if len(cells) == width or reach(cells) or width == 1:
                if len(cells) != width:
                    if 0 < len(cells) < width or reach(cells) > width:
                        faults[line] = self._wrong_length(cells, line)
                        # A few such lines may yet turn out to be footnotes.
                        if len(faults) > FOOTER_ROWS and not wanted.faulty_rows:
                            raise faults[min(faults)]
                    cells = [*cells, *[""] * width][:width]
                rows.append(cells)
                lines.append(line)
            if last >= end:
                break
        frame = pl.DataFrame(rows, dict.fromkeys(self.header.names, pl.String), orient="row")
        frame = frame.select(pl.all().replace("", None))
        return Grid(frame, Positions(self.label, np.array(lines), "line"), faults), last + 1

    def _wrong_length(self, cells: Sequence[str], line: int) -> Invalid:
        width, separator = len(self.header.names), self.reading.separator
        advice = "Add the missing cells" if len(cells) < width else "Quote any cell that holds the separator"
        message = (
            f"{self.label} line {line} has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, but the header has "
            f"{width}. {advice}, remove the line, or set separator if it is not {separator!r}."
        )
        return Invalid(message, "wrong_length", line=line)


def _begun(pool: ThreadPoolExecutor, parse: Callable[[], pl.DataFrame | None]) -> Callable[[], pl.DataFrame | None]:
    """What to call for the result. Once the main thread has ended, pools take no work, and the caller does it."""
    try:
        return pool.submit(parse).result
    except RuntimeError:
        return parse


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
