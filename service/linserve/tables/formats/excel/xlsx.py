"""The XML inside an xlsx file: its size, its merged ranges, and error values that are too new for the reader."""

import io
import re
import zipfile
from collections.abc import Iterator

from linserve.errors import TooLarge
from linserve.tables import limits
from linserve.tables.formats.excel.cell_formats import ShownRows, column_index, sheet_path, shown_rows
from linserve.tables.formats.excel.merged import Range
from linserve.tables.sources.content import Content

CELL_ADDRESS = re.compile(rb""" r=["']([A-Z]{1,3})([0-9]{1,9})["']""")
MERGED = re.compile(rb"""mergeCell ref=["']([A-Z]{1,3})([0-9]{1,9}):([A-Z]{1,3})([0-9]{1,9})["']""")
# Such as #SPILL! and #CALC!. One of them makes fastexcel refuse the whole sheet.
NEW_ERROR = re.compile(rb"v>#(?!(?:NULL|VALUE|REF|NUM)!)[A-Z_]{3,16}!?</")
OVERLAP = 64


class XlsxFile:
    """An opened xlsx workbook. `data` is the file, with #N/A for each newer error."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._merged: dict[str, set[tuple[bytes, ...]]] = {}
        with content.open() as stream, zipfile.ZipFile(stream) as archive:
            limit = min(limits.MAX_DOCUMENT_BYTES, content.unpacked_limit(limits.GZIP_RATIO))
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise limits.too_large(content.label, limit, "Save the sheet as CSV.")
            names = [name for name in archive.namelist() if name.lower().endswith(".xml")]
            to_mend = {name for name in names if self._scan(archive, name)}
            self.data = _mended(archive, to_mend) if to_mend else content.head(-1)

    def shown_rows(self, sheet: str) -> ShownRows:
        with self._content.open() as stream, zipfile.ZipFile(stream) as archive:
            return shown_rows(archive, sheet)

    def merged_ranges(self, sheet: str) -> list[Range]:
        if not any(self._merged.values()):
            return []
        with self._content.open() as stream, zipfile.ZipFile(stream) as archive:
            corners = self._merged.get(sheet_path(archive, sheet), ())
        return sorted(
            Range(int(top) - 1, int(bottom), column_index(left.decode()), column_index(right.decode()) + 1)
            for left, top, right, bottom in corners
        )

    def _scan(self, archive: zipfile.ZipFile, name: str) -> bool:
        """Check a member's size and keep its merged ranges. The result says whether it has a newer error."""
        rows = columns = 0
        has_error, merged = False, self._merged.setdefault(name, set())
        for text in _pieces(archive, name):
            if addresses := CELL_ADDRESS.findall(text):
                letters, numbers = zip(*addresses, strict=True)
                rows = max(rows, *map(int, set(numbers)))
                columns = max(columns, *(column_index(each.decode()) + 1 for each in set(letters)))
            merged.update(MERGED.findall(text))
            has_error = has_error or bool(NEW_ERROR.search(text))
        # The reader holds a sheet as a full rectangle, so one far-off cell can cost more than all the text.
        if rows * columns > limits.MAX_SHEET_CELLS:
            message = (
                f"{self._content.label} has a sheet of {rows:,} rows by {columns:,} columns, and the limit is "
                f"{limits.MAX_SHEET_CELLS:,} cells. Clear any stray cells far from the table, or save it as CSV."
            )
            raise TooLarge(message, "table_too_large")
        return has_error


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    with archive.open(name) as member:
        tail = b""
        while piece := member.read(limits.MIB):
            yield tail + piece
            tail = piece[-OVERLAP:]


def _mended(archive: zipfile.ZipFile, names: set[str]) -> bytes:
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
        for name in dict.fromkeys(archive.namelist()):
            text = archive.read(name)
            mended.writestr(name, NEW_ERROR.sub(b"v>#N/A</", text) if name in names else text)
    return copy.getvalue()
