"""Skipping the rows of totals and averages while a table is read."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Invalid
from linserve.options import Reading
from linserve.tables.formats.layout.agreement import Ledger
from linserve.tables.formats.layout.columns import Columns
from linserve.tables.formats.layout.grid import Grid, Grids, without_empty_rows
from linserve.tables.formats.layout.groups import shows_groups
from linserve.tables.formats.layout.ledger import has_total_label, ledger_of
from linserve.tables.formats.layout.sums import total_rows
from linserve.tables.formats.parts import Positions
from linserve.tables.read_options import as_inherited
from linserve.terms.inputs import Mark
from linserve.terms.notes import Note

# A table up to this size is always searched. A longer one is read again for that, if so many of its first rows show
# groups or once it shows a label.
REPORT_ROWS = 5000
REPORT_CELLS = 1_000_000
LISTED_ROWS = 5


class TotalsSearch:
    """Finds one table's totals once, however often it is read. `mark` is the likelier decimal mark."""

    def __init__(self, columns: Columns, width: int, reading: Reading, mark: Mark) -> None:
        self._columns, self._width, self._mark = columns, width, mark
        self._is_asked = reading.totals == "skip"
        self._is_told = (reading.totals or as_inherited(reading).usual_totals) == "skip"
        self._positions = Positions("", range(0))
        self._lines: NDArray[np.intp] | None = None

    def without_totals(self, grids: Iterator[Grid], again: Callable[[], Grids]) -> Iterator[Grid]:
        """`again` gives the same rows anew."""
        held, most = deque[Grid](), min(REPORT_ROWS, REPORT_CELLS // self._width)
        while sum(each.frame.height for each in held) <= most and (grid := next(grids, None)) is not None:
            held.append(grid)
            self._positions = grid.positions
        if sum(each.frame.height for each in held) <= most:
            self._find_totals(held)
        elif self._lines is None and shows_groups(self._ledger(_first_rows(held, most), True)[0]):
            self._find_totals(again(), every_row=True)
        is_noted = False
        for grid in chain((held.popleft() for _ in range(len(held))), grids):
            if self._lines is None and (self._is_told or has_total_label(grid.frame, grid.pieces, self._columns)):
                self._find_totals(again(), every_row=self._is_asked)
            lines = self._lines
            if lines is not None and len(lines) and (at := np.isin(grid.positions.numbers, lines)).any():
                what = "were skipped as totals or averages" if lines[1:].size else "was skipped as a total or average"
                note = Note("total_row_skipped", f"{self._listed(lines)} {what}. If that is data, set totals to keep.")
                yield grid.without(at, *([] if is_noted else [note]))
                is_noted = True
            else:
                yield grid

    def _find_totals(self, grids: Iterable[Grid], every_row: bool = False) -> None:
        if self._lines is not None:
            return
        ledger, lines = self._ledger(grids, every_row)
        found, doubtful = total_rows(ledger, self._is_told)
        if len(doubtful):
            message = (
                f"{self._listed(lines[doubtful])} hold the totals or averages of the rows beside them, but the rest of "
                "the table shows none. Set totals to skip if those are all, or to keep if they are data."
            )
            raise Invalid(message, "total_row", line=int(lines[doubtful[0]]))
        self._lines = lines[found]

    def _ledger(self, grids: Iterable[Grid], every_row: bool = False) -> tuple[Ledger, NDArray[np.intp]]:
        blocks = ((g.frame, np.asarray(g.positions.numbers)) for g in map(without_empty_rows, grids) if g.frame.height)
        return ledger_of(blocks, self._columns, self._mark, every_row)

    def _listed(self, lines: NDArray[np.intp]) -> str:
        """Such as "sales.csv line 6, 11, 16"."""
        first = self._positions._replace(numbers=lines).place(0).text
        more = f" and {len(lines) - LISTED_ROWS:,} more" if len(lines) > LISTED_ROWS else ""
        return ", ".join([first, *map(str, lines[1:LISTED_ROWS])]) + more


def _first_rows(grids: Iterable[Grid], count: int) -> Iterator[Grid]:
    for grid in grids:
        yield Grid(grid.frame.head(count), grid.positions._replace(numbers=grid.positions.numbers[:count]), {})
        count = max(0, count - grid.frame.height)
