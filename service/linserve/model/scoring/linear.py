"""A linear function of a model's slots, computed from cells without ever building the slots."""

from collections.abc import Iterator
from itertools import product
from math import isfinite, nan, prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.caching import cached_property
from linserve.model.scoring.one_row import RowScorer, one_output, several_outputs
from linserve.terms.encoding import Encoding, Term
from linserve.terms.transforms import Basis, IsMissing

# Up to so many rows, look-ups are quicker one row at a time than through numpy.
FEW_ROWS = 12


class Lookup(NamedTuple):
    """A term that is more than a plain column. `table` has an axis per basis, then one for the outputs.

    Each basis has an extra first entry, for a level that the model does not know.
    """

    term: Term
    bases: tuple[Basis, ...]
    table: NDArray[np.float64]
    centre: float


class LinearMap:
    """`intercept + (slot values - centres) @ weights`: one product for plain columns, a look-up for the rest.

    A cell that is infinite, or missing where nothing is imputed, makes its row's result not finite. Callers
    silence numpy's warnings about that.
    """

    def __init__(
        self, encoding: Encoding, weights: Matrix, intercept: Vector, shares: Vector, centres: Vector | None = None
    ) -> None:
        self.encoding = encoding
        self.intercept = np.array(intercept, np.float64)
        self.slopes = np.zeros((len(encoding.inputs), weights.shape[1]))
        self.when_missing = np.zeros(self.slopes.shape)
        self.shift = np.zeros(len(encoding.inputs))
        self.lookups: list[Lookup] = []
        centres = np.zeros(len(shares)) if centres is None else centres
        for index in encoding.compound:
            span = encoding.spans[index]
            self._add(encoding.terms[index], weights[span], shares[span], centres[span])
        sources = encoding.sources[encoding.term_of]
        slots = (sources >= 0).nonzero()[0]
        columns = sources[slots]
        self.slopes[columns], self.shift[columns] = weights.take(slots, axis=0), centres[slots]
        self._shifted = bool(np.count_nonzero(self.shift))
        self._has_intercept = bool(np.count_nonzero(self.intercept))
        self._fills = _stand_ins(encoding)
        self._single = weights.shape[1] == 1
        self._slope = self.slopes.ravel()
        self._start = float(self.intercept[0]) if self._single else nan
        self._by_row = self._single and not self._shifted
        self._most_by_row = FEW_ROWS if self.lookups and not self._shifted else 0

    def _add(self, term: Term, weights: Matrix, shares: Vector, centres: Vector) -> None:
        position = self.encoding.position
        match term.parts:
            case (IsMissing(name),) if name in self.encoding.fills:
                self.when_missing[position[name]] += weights[0]
                self.intercept -= centres @ weights
            case _ if term.bases:
                shape = self.encoding.shape(term)
                table = _with_averages(weights.reshape(*shape, weights.shape[1]), shares.reshape(shape))
                self.lookups.append(Lookup(term, term.bases, table, 0.0))
                self.intercept -= centres @ weights
            case _:
                self.lookups.append(Lookup(term, (), weights[0], float(centres[0])))

    def __call__(self, cells: Matrix) -> Matrix:
        """The result for each row, (rows, outputs)."""
        # The score of a row with a gap or a fault is not finite, which leaves it to the general way.
        if self._by_row and len(cells) == 1 and isfinite(score := cells.dot(self._slope).item() + self._start):
            try:
                if not self.lookups or isfinite(score := self._of_complete_row(score, cells.tolist()[0])):
                    return np.array(score, ndmin=2)
            except (ValueError, OverflowError):
                pass
        filled, missing = self._filled(cells)
        result = self._plain(filled, missing)
        if 0 < len(cells) <= self._most_by_row:
            scorer = self._of_complete_row if missing is None else self._of_row_with_gaps
            if (totals := self._row_by_row(scorer, result, cells)) is not None:
                return totals
        for effect in self._effects(cells):
            result += effect
        return result

    def _plain(self, filled: Matrix, missing: Mask | None) -> Matrix:
        """The result without the look-ups."""
        if self._single and filled.flags.c_contiguous:
            # Unlike a matrix product, this adds in the same order however many rows there are.
            result: Matrix = np.vecdot(filled, self._slope)[:, None]
        else:
            result = filled @ self.slopes
        if self._has_intercept:
            result += self.intercept
        if missing is not None:
            result += missing @ self.when_missing
        return result

    def by_input(self, cells: Matrix) -> NDArray[np.float64]:
        """The result less the intercept, split as (rows, inputs, outputs). A term's inputs share it equally."""
        filled, missing = self._filled(cells)
        parts = filled[:, :, None] * self.slopes
        if missing is not None:
            parts += missing[:, :, None] * self.when_missing
        for lookup, effect in zip(self.lookups, self._effects(cells), strict=True):
            names = lookup.term.inputs
            share = effect / len(names)
            for name in names:
                parts[:, self.encoding.position[name]] += share
        return parts

    def _row_by_row(self, scorer: RowScorer, plain: Matrix, cells: Matrix) -> Matrix | None:
        """`plain` plus the look-ups. It is None if a row may be at fault, which is left to the general way."""
        if not isfinite(np.vdot(plain, plain)):
            return None
        try:
            totals = np.array(list(map(scorer, plain.ravel().tolist() if self._single else plain, cells.tolist())))
        except (ValueError, OverflowError):
            return None
        return totals.reshape(plain.shape) if isfinite(np.vdot(totals, totals)) else None

    @cached_property
    def _of_complete_row(self) -> RowScorer:
        return (one_output if self._single else several_outputs)(self.encoding, self.lookups, for_gaps=False)

    @cached_property
    def _of_row_with_gaps(self) -> RowScorer:
        return (one_output if self._single else several_outputs)(self.encoding, self.lookups, for_gaps=True)

    def _filled(self, cells: Matrix) -> tuple[Matrix, Mask | None]:
        """The cells with their stand-ins and less their centres, and where they were missing, if anywhere."""
        missing = None
        if self._fills is not None and (gaps := np.isnan(cells)).any():
            cells, missing = np.where(gaps, self._fills, cells), gaps
        return (cells - self.shift if self._shifted else cells), missing

    def _effects(self, cells: Matrix) -> Iterator[Matrix]:
        """What each look-up adds to the result."""
        located: dict[Basis, tuple[Indices, Vector | None]] = {}
        for term, bases, table, centre in self.lookups:
            if self._single and len(term.parts) == len(bases) == 1 and (curve := bases[0]).knots:
                x = curve.position(cells[:, self.encoding.position[curve.input]], self.encoding.column(curve))
                yield np.interp(x, curve.knots, table[1:, 0])[:, None]
                continue
            for basis in bases:
                if basis not in located:
                    index, fraction = self.encoding.locate(basis, cells)
                    located[basis] = index + 1, fraction
            effect = _interpolated(table, [located[basis] for basis in bases]) if bases else table
            values = self.encoding.values(term, cells) if len(bases) < len(term.parts) else None
            yield effect if values is None else (values - centre)[:, None] * effect


def _interpolated(table: NDArray[np.float64], places: list[tuple[Indices, Vector | None]]) -> Matrix:
    entries = table.reshape(prod(table.shape[:-1]), table.shape[-1])
    index = places[0][0]
    for size, (place, _) in zip(table.shape[1:], places[1:], strict=False):
        index = index * size + place
    steps = [(prod(table.shape[n:-1]), part[:, None]) for n, (_, part) in enumerate(places, 1) if part is not None]
    return _blended(entries, index, steps)


def _blended(entries: Matrix, index: Indices, steps: list[tuple[int, Matrix]]) -> Matrix:
    """The entries at `index`, each moved by a fraction of the way to its neighbour a stride on, for every step."""
    if not steps:
        # Clipping only ever moves the index of a row that the product has already made NaN.
        return entries.take(index, axis=0, mode="clip")
    (stride, fraction), *rest = steps
    low, change = _blended(entries, index, rest), _blended(entries[stride:], index, rest)
    change -= low
    change *= fraction
    return np.add(low, change, out=low)


def _stand_ins(encoding: Encoding) -> Vector | None:
    """What replaces a missing cell of each input, NaN if nothing does; None when the model imputes nothing."""
    fills = encoding.fills | {c.name: len(c.levels) for c in encoding.inputs if c.imputed and c.type == "category"}
    return np.array([fills.get(column.name, np.nan) for column in encoding.inputs], np.float64) if fills else None


def _with_averages(weights: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """The weights with an extra first entry on each basis's axis: the average for an unseen level.

    Only the unseen categories are averaged over, each level by its share of the training rows.
    """
    table = np.empty((*(size + 1 for size in shares.shape), weights.shape[-1]))
    for unseen in product((False, True), repeat=shares.ndim):
        averaged = [axis for axis in range(shares.ndim) if unseen[axis]]
        known = tuple(axis for axis in range(shares.ndim) if not unseen[axis])
        place = tuple(0 if absent else slice(1, None) for absent in unseen)
        table[place] = (
            np.tensordot(shares.sum(axis=known), weights, (range(len(averaged)), averaged)) if averaged else weights
        )
    return table
