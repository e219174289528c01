"""Rows of cells become the batches that solvers take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.errors import quoted
from linserve.solvers.design import Batch, Design
from linserve.terms.encoding import Encoding, Term
from linserve.training.design.faults import RowFault
from linserve.training.design.rows import Rows, level_slots

# Up to this many level columns, in all or for each term, dense arithmetic is quicker than sparse.
FEW_LEVELS = 32
FEW_LEVELS_EACH = 6


class StandIn(NamedTuple):
    """A row whose input at `position` is in one of the `replaced` slots is fitted as if it were in `slot`."""

    position: int
    replaced: NDArray[np.bool_]
    slot: int


class Designer:
    """Builds the columns of the chosen `slots` of an encoding, each less its entry in `shift`.

    The logarithm of the input `exposure` becomes the batch's offset.
    """

    def __init__(
        self,
        encoding: Encoding,
        slots: NDArray[np.intp],
        shift: Vector,
        stand_ins: Sequence[StandIn] = (),
        exposure: str | None = None,
    ) -> None:
        self._encoding, self._stand_ins, self._exposure = encoding, stand_ins, exposure
        self._numeric = slots
        self._basis_terms: list[int] = []
        if encoding.basis_terms:
            has_basis = encoding.has_basis[slots]
            self._numeric, levels = slots[~has_basis], slots[has_basis]
            self._basis_terms = np.unique(encoding.term_of[levels]).tolist()
            self._level_column = np.full(encoding.width, -1, np.int32)
            self._level_column[levels] = np.arange(len(levels))
            self._order = np.argsort(np.argsort(has_basis, kind="stable"))
        self._level_count = len(slots) - len(self._numeric)
        # A row has one entry in a term, or two for each of its bases that has knots.
        self._entries = sum(2 ** sum(bool(b.knots) for b in encoding.terms[at].bases) for at in self._basis_terms)
        self._is_dense = self._level_count <= max(FEW_LEVELS, FEW_LEVELS_EACH * self._entries)
        self._shift = shift[self._numeric]

    @property
    def bytes_per_row(self) -> int:
        levels = 8 * self._level_count if self._is_dense else 12 * self._entries
        return 8 * (len(self._shift) + 3) + levels

    def batch(self, rows: Rows, y_shift: float = 0.0) -> Batch:
        dense = numbers(self._encoding, self._numeric, rows)
        if np.count_nonzero(self._shift):
            dense = np.subtract(dense, self._shift, out=None if dense is rows.cells else dense)
        elif not dense.flags.forc:
            # Every product would otherwise make a copy of its own.
            dense = dense.copy("K")
        design = Design(dense)
        if self._level_count:
            design = Design(design.dense, self._levels(self._standing_in(rows)), self._order)
            design = Design(design.to_array()) if self._is_dense else design
        offset = offset_of(self._encoding, self._exposure, rows)
        return Batch(design, rows.y - y_shift, rows.weights, rows.row, offset, rows.group, rows.order)

    def _standing_in(self, rows: Rows) -> Rows:
        if not self._stand_ins:
            return rows
        cells = rows.cells.copy()
        for position, replaced, slot in self._stand_ins:
            cells[replaced[level_slots(self._encoding.inputs[position], cells[:, position])], position] = slot
        return replace(rows, cells=cells)

    def _levels(self, rows: Rows) -> object:
        encoding = self._encoding
        columns = np.empty((len(rows), self._entries), np.int32)
        values, entry = np.empty(columns.shape), 0
        for position in self._basis_terms:
            term = encoding.terms[position]
            column_of, value = self._level_column[encoding.spans[position]], _values(encoding, term, rows)
            for slots, share in encoding.slots(term, rows.cells):
                columns[:, entry], values[:, entry] = column_of[slots], value if share is None else value * share
                entry += 1
        kept = columns >= 0
        if kept.all():
            parts = values.ravel(), columns.ravel(), np.arange(len(rows) + 1) * columns.shape[1]
        else:
            parts = values[kept], columns[kept], np.concatenate([[0], kept.sum(axis=1).cumsum()])
        return scipy.sparse.csr_array(parts, shape=(len(rows), self._level_count))


def offset_of(encoding: Encoding, exposure: str | None, rows: Rows) -> Vector | None:
    return None if exposure is None else np.log(rows.cells[:, encoding.position[exposure]])


def numbers(encoding: Encoding, slots: NDArray[np.intp], rows: Rows) -> Matrix:
    """The values of slots that have no basis, in rising order. They may be the rows' own cells."""
    if encoding.is_identity and len(slots) == encoding.width:
        return rows.cells
    sources = encoding.plain_columns[slots]
    dense = rows.cells[:, sources]
    for column in (sources < 0).nonzero()[0]:
        dense[:, column] = _values(encoding, encoding.terms[encoding.term_of[slots[column]]], rows)
    return dense


def _values(encoding: Encoding, term: Term, rows: Rows) -> Vector | float:
    values = encoding.values(term, rows.cells)
    if values is None:
        return 1.0
    if not np.isfinite(values).all():
        raise term_fault(encoding, term, rows, int(np.isfinite(values).argmin()))
    return values


def term_fault(encoding: Encoding, term: Term, rows: Rows, index: int) -> RowFault:
    """Why the term has no finite value in that row."""
    row = int(rows.row[index])
    for factor in term.factors:
        value = rows.cells[index, encoding.position[factor.input]]
        if not factor.accepts(value):
            problem = f"{quoted(factor.input)} is {value:g}, but {quoted(factor)} needs {factor.domain}."
            return RowFault(row, problem, "out_of_domain", factor.input)
    return RowFault(row, f"{quoted(term)} overflows. Use a larger unit or a lower power.", "overflow", term.inputs[0])
