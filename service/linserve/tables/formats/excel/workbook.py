"""A worksheet of an xlsx or xls file."""

import logging
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import fastexcel
import numpy as np
import polars as pl

from linserve.errors import Invalid, LinserveError, Malformed, listed, quoted, suggestion
from linserve.options import Reading
from linserve.tables import limits
from linserve.tables.formats.excel.cell_formats import SHOWN, ShownRows, as_shown, unmistakable
from linserve.tables.formats.excel.merged import Merges
from linserve.tables.formats.excel.xls import XlsFile
from linserve.tables.formats.excel.xlsx import XlsxFile
from linserve.tables.formats.frames import pieces_of_series
from linserve.tables.formats.header import numbered
from linserve.tables.formats.layout.body import Body
from linserve.tables.formats.layout.grid import Grid, Grids
from linserve.tables.formats.layout.head import find_header, head_of, head_rows
from linserve.tables.formats.parts import Chunk, ColumnRequest, Positions
from linserve.tables.formats.repeats import header_with_repeats, with_copies
from linserve.tables.sources.content import Content
from linserve.tables.typed import no_rows
from linserve.terms.names import Names
from linserve.terms.notes import Note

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


def visible_sheets(content: Content, is_xls: bool) -> list[str]:
    with _parsing(content.label, is_xls):
        book = fastexcel.read_excel((XlsFile(content) if is_xls else XlsxFile(content)).data)
        return [name for name in book.sheet_names if book.load_sheet(name, n_rows=0).visible == "visible"]


class SheetPart:
    def __init__(self, content: Content, reading: Reading, is_xls: bool) -> None:
        self.label = content.label
        logging.getLogger("fastexcel.types.dtype").addFilter(_is_news)
        with _parsing(self.label, is_xls):
            file = XlsFile(content) if is_xls else XlsxFile(content)
            self._book = fastexcel.read_excel(file.data)
            self._sheet, rows = self._find_table(reading.sheet, head_rows(reading))
            head = head_of(rows, range(1, len(rows) + 1), reading, self.label)
            self._first_row = head.body
            sheet = self._load_typed()
            body, columns = pl.DataFrame(sheet), [column.absolute_index for column in sheet.selected_columns]
            body = self._with_exact_numbers(body) if body.height else pl.DataFrame(schema=body.schema)
            shown = self._shown(file.shown_rows(self._sheet), body, columns) if body.height else {}
            merges = Merges(file.merged_ranges(self._sheet), body, self._first_row, columns)
        names = [*head.names, *[""] * body.width]
        self._kept = [j for j in range(body.width) if names[j].strip() or body[:, j].null_count() < body.height]
        if head.header == "none":
            self.header = numbered(len(self._kept), self.label)
        else:
            self.header = header_with_repeats([names[j] for j in self._kept], self.label)
        self._stored, self._as_shown, self._merges = body, shown, merges
        self._body = Body(self.header, [[row[j] for j in self._kept] for row in rows[head.body :]], reading)
        self.header = with_copies(self.header, self.frames)
        self.reading = Reading(sheet=self._sheet, header=head.header)
        self.notes = head.notes
        if reading.sheet is None and len(sheets := self._book.sheet_names) > 1:
            message = f"{self.label}: read the sheet {quoted(self._sheet)} of {listed(sheets)}. Set sheet for another."
            self.notes += (Note("sheet_chosen", message),)

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]:
        wanted = wanted._replace(empty_rows=False)
        return self._body.chunks(partial(self._grids, wanted), wanted, pieces_of_series)

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        return self._body.frames(partial(self._grids, wanted), wanted._replace(empty_rows=False))

    def _grids(self, wanted: ColumnRequest) -> Grids:
        columns = self._stored.get_columns()
        for j, name in zip(self._kept, self.header.names, strict=True):
            columns[j] = columns[j] if name in wanted.stored else self._as_shown.get(j, columns[j])
        columns = self._merges.filled(columns)
        whole = pl.DataFrame([columns[j].alias(name) for j, name in zip(self._kept, self.header.names, strict=True)])
        step = limits.block_rows(whole.width)
        for start in range(0, whole.height, step):
            frame, first = whole.slice(start, step), self._first_row + 1 + start
            yield Grid(frame, Positions(self.label, range(first, first + frame.height), "sheet row"), {})

    def _find_table(self, choice: str | None, most: int) -> tuple[str, list[list[str]]]:
        """The chosen sheet, or the first visible one that holds a table, and its first rows."""
        found = []
        for name in self._book.sheet_names if choice is None else [self._named(choice)]:
            sheet = self._book.load_sheet(name, header_row=None, skip_rows=0, n_rows=most, dtypes="string")
            rows = [[cell or "" for cell in row] for row in sheet.to_polars().rows()]
            if (at := find_header(rows)) is not None and (choice is not None or sheet.visible == "visible"):
                found.append((name, rows))
                if sheet.width > 1 and len(rows) > at + 2:
                    return found[-1]
        if not found:
            raise no_rows(self.label)
        return found[0]

    def _named(self, choice: str) -> str:
        names = self._book.sheet_names
        by_number = {str(number): name for number, name in enumerate(names, 1)}
        if (name := Names(names).get(choice) or by_number.get(choice)) is None:
            message = f"{self.label} has no sheet {quoted(choice)}. {suggestion(choice, names)}"
            raise Invalid(message, "invalid_option", option="sheet")
        return name

    def _load_sheet(self, **options: Any) -> Any:
        return self._book.load_sheet(self._sheet, header_row=None, skip_rows=self._first_row, **options)

    def _load_typed(self) -> Any:
        """fastexcel makes text of a mixed column, except that it refuses durations beside other cells."""
        try:
            return self._load_sheet(schema_sample_rows=None)
        except fastexcel.UnsupportedColumnTypeCombinationError:
            spans = self._load(dtypes="duration")
            texts = {series.name: "string" for series in spans if series.null_count() < len(series)}
            return self._load_sheet(schema_sample_rows=None, dtypes=texts)

    def _load(self, **options: Any) -> pl.DataFrame:
        return pl.DataFrame(self._load_sheet(**options))

    def _shown(self, found: ShownRows, body: pl.DataFrame, columns: list[int]) -> dict[int, pl.Series]:
        """The columns that have percentages or times, as text, by their index. Durations alone stay as they are."""
        if not found:
            return {}
        numbers, spans, shown = self._load(dtypes="float"), self._load(dtypes="duration"), {}
        for j, column in enumerate(columns):
            rows = {kind: np.array(found[column][kind], np.intp) - self._first_row for kind in SHOWN}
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


def _is_news(record: logging.LogRecord) -> bool:
    """fastexcel warns that it reads a column of blanks and markers such as NA as text, which is what is wanted."""
    return not record.getMessage().startswith("Could not determine dtype")


@contextmanager
def _parsing(label: str, is_xls: bool) -> Iterator[None]:
    try:
        yield
    except LinserveError:
        raise
    except UNREADABLE:
        what = "an Office file, but has a password or is not a" if is_xls else "a zip archive, but not an xlsx"
        message = f"{label} is {what} workbook that can be read. Save it as CSV."
        raise Malformed(message, "malformed_file") from None
