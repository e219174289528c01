"""A worksheet of an xlsx file."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import fastexcel
import numpy as np
import polars as pl

from linserve.errors import Invalid, LinserveError, Malformed, TooLarge, listed, quoted, suggestion
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.cell_formats import SHOWN, as_shown, column_index, shown_rows, unmistakable
from linserve.tables.formats.frames import piece_of_series
from linserve.tables.formats.grid import Grid, chunks_of, without_empty_rows
from linserve.tables.formats.header import check_not_data, find_header, header_of, title_notes
from linserve.tables.formats.parts import Chunk, Positions, Wanted
from linserve.tables.sources.content import Content
from linserve.tables.typed import no_rows
from linserve.terms.names import Names
from linserve.terms.notes import Note

CELL_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]{1,9})["']""")
UNREADABLE = (
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ParseError,
    ExpatError,
    EOFError,
    RuntimeError,
    OSError,
    KeyError,
    ValueError,
)


class SheetPart:
    def __init__(self, content: Content, sheet: str | None) -> None:
        self.label = content.label
        with self._parsing():
            _check_size(content)
            self._book = fastexcel.read_excel(content.head(-1))
            self._sheet, rows, at = self._find_table(sheet)
            self._first_row = at + 1
            body = self._load(schema_sample_rows=None)
            body = self._with_exact_numbers(body) if body.height else pl.DataFrame(schema=body.schema)
            shown = self._shown(content, body)
        check_not_data(rows[at], self.label)
        kept = [j for j, cell in enumerate(rows[at]) if cell.strip() or body[:, j].null_count() < body.height]
        self.header = header_of([rows[at][j] for j in kept], self.label)
        self._frame = body[:, kept]
        self._frame.columns = self.header.names
        self._as_shown = [shown[j].alias(name) for j, name in zip(kept, self.header.names, strict=True) if j in shown]
        self.reading = Reading(sheet=self._sheet)
        self.notes = title_notes(self.label, rows[:at])
        if sheet is None and len(names := self._book.sheet_names) > 1:
            message = f"{self.label}: read the sheet {quoted(self._sheet)} of {listed(names)}. Set sheet for another."
            self.notes += (Note("sheet_chosen", message),)

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]:
        return chunks_of(self._grids(wanted), wanted, lambda _, series: piece_of_series(series))

    def frames(self, wanted: Wanted) -> Iterator[pl.DataFrame]:
        return (grid.frame for grid in self._grids(wanted))

    def _grids(self, wanted: Wanted) -> Iterator[Grid]:
        whole = self._frame.with_columns(series for series in self._as_shown if series.name not in wanted.stored)
        step = limits.block_rows(self._frame.width)
        for start in range(0, self._frame.height, step):
            frame, first = whole.slice(start, step), self._first_row + 1 + start
            grid = Grid(frame, Positions(self.label, range(first, first + frame.height), "sheet row"), {})
            if (grid := without_empty_rows(grid)).frame.height:
                yield grid

    def _find_table(self, choice: str | None) -> tuple[str, list[list[str]], int]:
        """The chosen sheet, or the first visible one that holds a table; its first rows; and its header's index."""
        found = []
        for name in self._book.sheet_names if choice is None else [self._named(choice)]:
            sheet = self._book.load_sheet(name, header_row=None, skip_rows=0, n_rows=limits.HEAD_ROWS, dtypes="string")
            rows = [[cell or "" for cell in row] for row in sheet.to_polars().rows()]
            if (at := find_header(rows)) is not None and (choice is not None or sheet.visible == "visible"):
                found.append((name, rows, at))
                if sheet.width > 1 and len(rows) > at + 2:
                    return found[-1]
        if not found:
            raise no_rows(self.label)
        return found[0]

    def _named(self, choice: str) -> str:
        names = self._book.sheet_names
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        if (name := Names(names).get(choice) or numbered.get(choice)) is None:
            message = f"{self.label} has no sheet {quoted(choice)}. {suggestion(choice, names)}"
            raise Invalid(message, "invalid_option")
        return name

    def _load(self, **options: Any) -> pl.DataFrame:
        return pl.DataFrame(self._book.load_sheet(self._sheet, header_row=None, skip_rows=self._first_row, **options))

    def _shown(self, content: Content, body: pl.DataFrame) -> dict[int, pl.Series]:
        """The columns that have percentages or times, as text, by their index. Durations alone stay as they are."""
        with content.open() as stream, zipfile.ZipFile(stream) as archive:
            if not body.height or not (found := shown_rows(archive, self._sheet)):
                return {}
        sheet = self._book.load_sheet(self._sheet, header_row=None, skip_rows=self._first_row, dtypes="float")
        numbers, spans, shown = sheet.to_polars(), self._load(dtypes="duration"), {}
        for j, column in enumerate(sheet.selected_columns):
            rows = {kind: np.array(found[column.absolute_index][kind], np.intp) - self._first_row for kind in SHOWN}
            rows = {kind: own[(own >= 0) & (own < body.height)] for kind, own in rows.items()}
            if any(map(len, rows.values())) and body.dtypes[j] != pl.Duration:
                seconds = spans[:, j].dt.total_milliseconds().cast(pl.Float64).to_numpy() / 1e3
                texts = body[:, j].cast(pl.String)
                texts = texts.str.replace(r"\.0$", "") if body.dtypes[j].is_float() else texts
                shown[j] = as_shown(texts, numbers[:, j].to_numpy(), seconds, rows)
        return shown

    def _with_exact_numbers(self, body: pl.DataFrame) -> pl.DataFrame:
        """fastexcel rounds the numbers of a mixed column to nine decimals, so they are read again and spelled out."""
        texts = [series for series in body if series.dtype == pl.String]
        mixed = [series for series in texts if series.cast(pl.Float64, strict=False).null_count() < body.height]
        if not mixed:
            return body
        floats, dates = self._load(dtypes="float"), self._load(dtypes="datetime")
        for series in mixed:
            rounded, exact = series.cast(pl.Float64, strict=False), floats[series.name]
            # Only a true number also reads as a date. A fourth decimal keeps 1.234 from passing for thousands.
            is_number = rounded.is_not_null() & ((rounded != exact) | dates[series.name].is_not_null())
            rows = np.flatnonzero((is_number & (exact != exact.floor())).fill_null(False).to_numpy())
            spelled = [unmistakable(repr(x)) for x in exact.gather(rows)]
            body = body.with_columns(series.scatter(rows, spelled) if spelled else series)
        return body

    @contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except LinserveError:
            raise
        except UNREADABLE:
            message = f"{self.label} is a zip archive, but not an xlsx workbook that can be read. Save it as CSV."
            raise Malformed(message, "malformed_file") from None


def _check_size(content: Content) -> None:
    """The reader holds a sheet as a full rectangle, so one far-off cell can cost more than all the text."""
    with content.open() as stream, zipfile.ZipFile(stream) as archive:
        limit = min(limits.MAX_DOCUMENT_BYTES, content.unpacked_limit(limits.GZIP_RATIO))
        if sum(member.file_size for member in archive.infolist()) > limit:
            raise limits.too_large(content.label, limit, "Save the sheet as CSV.")
        for member in archive.infolist():
            if not member.filename.lower().endswith(".xml"):
                continue
            rows = columns = 0
            with archive.open(member) as part:
                tail = b""
                while piece := part.read(limits.MIB):
                    if addresses := CELL_ADDRESS.findall(tail + piece):
                        letters, numbers = zip(*addresses, strict=True)
                        rows = max(rows, *map(int, set(numbers)))
                        columns = max(columns, *(column_index(each.decode()) + 1 for each in set(letters)))
                    tail = piece[-20:]
            if rows * columns > limits.MAX_SHEET_CELLS:
                message = (
                    f"{content.label} has a sheet of {rows:,} rows by {columns:,} columns, and the limit is "
                    f"{limits.MAX_SHEET_CELLS:,} cells. Clear any stray cells far from the table, or save it as CSV."
                )
                raise TooLarge(message, "table_too_large")
