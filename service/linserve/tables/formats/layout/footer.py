"""Footnotes and sources under a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from linserve.tables.formats.header import Row
from linserve.tables.formats.layout.columns import Columns, is_figure
from linserve.tables.formats.layout.labels import is_total_label

FOOTER_ROWS = 200
HEADING = re.compile(
    r"\W*(?:data )?(?:sources?|(?:foot)?notes?|quellen?|fuente|fonte|bron|источник|来源|注|資料|出典)\s*[:：]"
    r"|(?:report )?(?:generated|exported|printed|downloaded|(?:last )?updated)(?: on| at| by)?:?$",
    re.IGNORECASE,
)
MARKED = re.compile(r"[*†‡©#(\[¹²³]|\w{1,2}\)|.*(?:: |:$|://)")
PROSE_WORDS = 3


class Line(NamedTuple):
    """A line that may be a footnote.

    `is_ragged` says that it had too few or too many cells, and `is_apart` that a blank line was skipped above.
    """

    cells: Row
    is_ragged: bool
    is_apart: bool


def is_full(line: Line, columns: Columns) -> bool:
    """Whether a row is plainly data: most of its figures are there, or most of its cells and none out of place."""
    cells = [cell for cell in columns.cells(line.cells) if cell]
    figures = sum(map(is_figure, cells))
    if line.is_ragged or not cells or (figures < 2 and HEADING.match(cells[0])):
        return False
    if 2 * figures > columns.width:
        return True
    fit = columns.fit(line.cells)
    return 2 * fit.figures > len(columns.figures) or (not fit.words and 2 * fit.filled > columns.width)


def footer_start(lines: Sequence[Line], columns: Columns) -> int | None:
    """The index of the first footnote. `lines` are a row of data and then all the rest, none of which is full."""
    for index in range(1, len(lines)):
        above = [cell for cell in lines[index - 1].cells[: columns.width] if cell.strip()]
        if _opens_footer(lines[index], lines[index].is_apart or not above or any(map(is_total_label, above)), columns):
            while index > 1 and _is_stray(lines[index - 1], columns):
                index -= 1
            return index
    return None


def _is_stray(line: Line, columns: Columns) -> bool:
    """An empty row, or a lone word, which belongs to the footnotes just under it."""
    cells = [cell for cell in columns.cells(line.cells) if cell]
    return not cells or (len(cells) == 1 and not is_figure(cells[0]) and columns.width > 2)


def _opens_footer(line: Line, is_apart: bool, columns: Columns) -> bool:
    """A row with gaps, or one cut short, is still data. A footnote must stand apart or read as a note."""
    cells = columns.cells(line.cells)
    first = next((j for j, cell in enumerate(cells) if cell), None)
    if first is None or is_figure(text := cells[first]) or columns.values[first].count(text) > 1:
        return False
    if HEADING.match(text) or (line.is_ragged and is_total_label(text)):
        return True
    fit = columns.fit(line.cells)
    is_misfit = line.is_ragged or fit.words > 0
    if is_apart or MARKED.match(text):
        return is_misfit or (fit.filled == 1 and (is_apart or first == 0))
    if fit.figures:
        return False
    if fit.words and (line.is_ragged or 2 * fit.filled < columns.width):
        return True
    longest = max(map(len, columns.leading[first]), default=0)
    is_alone = line.is_ragged or (fit.filled == 1 and first == 0)
    return is_alone and len(text.split()) >= PROSE_WORDS and len(text) > longest
