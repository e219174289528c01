"""The number formats and merged ranges of an Excel 97-2003 file."""

import io
from collections import defaultdict
from typing import Any

from linserve.tables import limits
from linserve.tables.formats.excel.cell_formats import BUILT_IN, ShownRows, shown_by
from linserve.tables.formats.excel.merged import Range
from linserve.tables.sources.content import Content


class XlsFile:
    def __init__(self, content: Content) -> None:
        import xlrd

        if content.size > limits.MAX_DOCUMENT_BYTES:
            raise limits.too_large(content.label, limits.MAX_DOCUMENT_BYTES, "Save the sheet as CSV.")
        self.data = content.head(-1)
        self._numeric = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)
        try:
            self._book: Any = xlrd.open_workbook(
                file_contents=self.data, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
            )
        except Exception as error:  # xlrd meets damage with whatever its unpacking raises.
            raise ValueError(str(error)) from None

    def shown_rows(self, sheet: str) -> ShownRows:
        book, cells = self._book, self._book.sheet_by_name(sheet)
        own = {key: shown_by(each.format_str or "") for key, each in book.format_map.items()}
        keys = (style.format_key for style in book.xf_list)
        styles = {index: shown for index, key in enumerate(keys) if (shown := own.get(key) or BUILT_IN.get(str(key)))}
        found: ShownRows = defaultdict(lambda: defaultdict(list))
        for row in range(cells.nrows if styles else 0):
            for column, cell in enumerate(cells.row(row)):
                if cell.ctype in self._numeric and cell.xf_index in styles:
                    found[column][styles[cell.xf_index]].append(row)
        return found

    def merged_ranges(self, sheet: str) -> list[Range]:
        return sorted(Range(*corners) for corners in self._book.sheet_by_name(sheet).merged_cells)
