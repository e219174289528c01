"""What a table's first rows show of its columns, and how well another row fits them.

This is the one test behind the table's extent: a row of data has figures in the columns that hold figures, and
familiar levels in the others. A header, a row of units and a footnote do not.
"""

import re
from collections.abc import Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

from linserve.caching import cached_property
from linserve.tables.convert.markers import STANDARD
from linserve.tables.formats.header import FIGURE, Row

# Only a row's leading cells are judged, and a column by its leading values.
JUDGED_COLUMNS = 64
JUDGED_VALUES = 7
# A column is a category when this many values, at least, have a quarter as many levels.
CATEGORY_VALUES = 10
DASHES = frozenset({"", "-", "--", "–", "—", "*", "**", "***"})
AMOUNT = re.compile(r"[^\w.,]{0,3}[.,]?[0-9][0-9.,'\s]*(?:[eE][+-]?[0-9]+)?[^0-9:/-]{0,8}")


class CellCounts(NamedTuple):
    """A row's cells, counted: `figures` and `words` in columns of figures, `known` and `unknown` levels in others."""

    filled: int
    figures: int
    words: int
    known: int
    unknown: int


def is_figure(cell: str) -> bool:
    """Digits without letters: a number, a date or a time, in any spelling."""
    return FIGURE.fullmatch(cell[:40]) is not None


class Columns:
    """`rows` are the first ones under a header of `width` names. Nothing is worked out until it is asked for."""

    def __init__(self, rows: Sequence[Row], width: int, missing_values: Sequence[str] = ()) -> None:
        self._rows = rows
        self.width = min(width, JUDGED_COLUMNS)
        self._blanks = STANDARD | DASHES | {marker.rpartition("=")[2].strip().lower() for marker in missing_values}

    def cells(self, row: Row) -> list[str]:
        """The judged cells, trimmed, and empty where they are missing."""
        return ["" if (cell := text.strip()).lower() in self._blanks else cell for text in row[: self.width]]

    @cached_property
    def values(self) -> list[tuple[str, ...]]:
        """Each column's cells, from the rows that have a figure if any has."""
        return self._by_column(self._rows)

    @cached_property
    def leading(self) -> list[list[str]]:
        """Each column's first values that are not missing."""
        first = self._present(self._by_column(self._rows[:JUDGED_VALUES]))
        return first if all(len(cells) == JUDGED_VALUES for cells in first) else self._present(self.values)

    def _by_column(self, rows: Sequence[Row]) -> list[tuple[str, ...]]:
        rows = [row[: self.width] for row in rows]
        rows = [row for row in rows if any(map(is_figure, row))] or rows
        return [column[1:] for column in zip_longest([""] * self.width, *rows, fillvalue="")]

    def _present(self, columns: Sequence[Sequence[str]]) -> list[list[str]]:
        present = ((cell for cell in map(str.strip, cells) if cell.lower() not in self._blanks) for cells in columns)
        return [list(islice(cells, JUDGED_VALUES)) for cells in present]

    @cached_property
    def figures(self) -> list[int]:
        """The columns in which most cells are figures."""
        return [j for j, cells in enumerate(self.leading) if 2 * sum(map(is_figure, cells)) > len(cells)]

    @cached_property
    def amounts(self) -> list[int]:
        """The columns that could be added up: numbers, with or without a unit, but not dates."""
        return [
            j
            for j, cells in enumerate(self.leading)
            if 2 * sum(bool(AMOUNT.fullmatch(c[:40])) for c in cells) > len(cells)
        ]

    def recurs(self, row: Row) -> bool:
        """Whether each of a row's words among figures is in other rows too, as a way of writing a gap is."""
        others = [self.cells(other) for other in self._rows if other is not row]
        words = [(j, cell) for j, cell in enumerate(self.cells(row)) if cell and j in self.figures]
        return bool(words) and all(any(other[j : j + 1] == [cell] for other in others) for j, cell in words)

    def fit(self, row: Row) -> CellCounts:
        """A cell that repeats its column's only value, as a ticked box does, counts neither way."""
        cells = self.cells(row)
        figures = words = known = unknown = 0
        is_sampled = row in self._rows and any(map(is_figure, cells))
        for j, cell in enumerate(cells):
            if not cell:
                continue
            others = [value for value in map(str.strip, self.values[j]) if value]
            if is_sampled and cell in others:
                others.remove(cell)
            levels = set(others)
            if j in self.figures and is_figure(cell):
                figures += levels != {cell} or cell.isdigit()
            elif cell in levels:
                known += len(levels) > 1
            elif j in self.figures:
                words += 1
            else:
                unknown += len(others) >= max(CATEGORY_VALUES, 4 * len(levels))
        return CellCounts(sum(map(bool, cells)), figures, words, known, unknown)
