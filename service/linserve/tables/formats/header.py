"""Which row names the columns, and what they are called."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from linserve.errors import Invalid, quoted
from linserve.tables import limits
from linserve.terms.names import fold
from linserve.terms.notes import Note

Row = Sequence[str]

TITLE_ROWS = 30
FIGURE = re.compile(r"[\W_]*[0-9][0-9\W_]*(?:[eE][+-]?[0-9]+)?")
# What pandas calls an index that it saved without a name.
PLACEHOLDER = re.compile(r"Unnamed: [0-9]+(?:\.[0-9]+)?|__index_level_[0-9]+__|")


class Header(NamedTuple):
    names: list[str]
    unnamed: frozenset[str] = frozenset()


def header_of(cells: Sequence[object], label: str) -> Header:
    """Trimmed, distinct names; a column without one is called column_N."""
    limits.check_columns(label, len(cells))
    names = [str(cell).encode(errors="replace").decode().strip().strip("\ufeff\u200b") for cell in cells]
    seen: set[str] = set()
    for name in filter(None, names):
        if fold(name) in seen:
            message = f"{label} has two columns called {quoted(name)} (case does not count). Rename or remove one."
            raise Invalid(message, "duplicate_column", column=name[:200])
        seen.add(fold(name))
    unnamed = set()
    for index, name in enumerate(names):
        if PLACEHOLDER.fullmatch(name):
            names[index] = name or f"column_{index + 1}"
            while not name and names[index] in seen:
                names[index] += "_"
            unnamed.add(names[index])
    return Header(names, frozenset(unnamed))


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def reach(row: Row) -> int:
    """The length of a row without its trailing blanks."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)


def find_header(rows: Sequence[Row]) -> int | None:
    """The header's index among a file's first rows, which may hold titles, details and groups of columns."""
    counts = [filled(row) for row in rows]
    if not (sizes := sorted(filter(None, counts))):
        return None
    width = sizes[len(sizes) * 3 // 4] if len(sizes) > 3 else sizes[-1]
    # Half is enough for the header of an unnamed index and one column.
    first = next(
        index for index, count in enumerate(counts) if 2 * count > width or 2 * count == width <= reach(rows[index])
    )
    later = (
        index
        for index in range(first + 1, min(len(rows) - 1, TITLE_ROWS))
        if counts[index] > counts[first] or (counts[index] == counts[first] and not counts[index - 1])
        if _heads_figures(rows[index], rows[index + 1]) and not _is_table(rows[first:index])
    )
    return next(later, first)


def check_not_data(row: Row, label: str) -> None:
    """Whole numbers, such as years, can name columns. Measurements mean that the header is missing."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if all(FIGURE.fullmatch(cell[:40]) for cell in cells) and not (
        all(map(str.isdigit, cells)) and len(set(cells)) == len(cells)
    ):
        message = f"{label} starts with numbers, not column names. Add a header row, or set separator if it has one."
        raise Invalid(message, "missing_header")


def title_notes(label: str, rows_above: Sequence[Row]) -> tuple[Note, ...]:
    count = sum(1 for row in rows_above if filled(row))
    message = f"{label}: skipped {count} {'row' if count == 1 else 'rows'} of titles above the header."
    return (Note("title_rows_skipped", message),) if count else ()


def _has_figure(row: Row) -> bool:
    return any(FIGURE.fullmatch(cell[:40]) for cell in row)


def _heads_figures(row: Row, below: Row) -> bool:
    names = [fold(cell) for cell in row if cell.strip()]
    wordy = not _has_figure(row) and not {"na", "n/a", "nan", "null", "?"} & set(names)
    return wordy and len(set(names)) == len(names) and _has_figure(below)


def _is_table(rows: Sequence[Row]) -> bool:
    """Whether these rows are already a header over figures, and not details such as "Rows,17"."""
    body = [row for row in rows[1:] if filled(row)]
    return len(body) > 2 and all(map(_has_figure, body))
