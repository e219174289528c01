"""Labelled rows, and the sparse design matrix of any term over them."""

import math
from functools import reduce
from operator import iadd

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from linserve.arrays import Indices, Matrix, Vector
from linserve.caching import cached_property
from linserve.solvers.additive.knots import fences
from linserve.terms.encoding import Corner, Encoding, Term, corners
from linserve.terms.transforms import Basis

# Values for each row, in single or double precision.
Columns = NDArray[np.floating]

OUTLYING_INPUTS = 0.01


class Observations(Struct, frozen=True, dict=True):
    """Labelled rows. `encoding` gives the inputs and the stand-ins for gaps; its own terms play no part.

    In a sample of a larger table, a row `stands_for` so many of the table's, and its weight includes that factor.
    Rows with the same number in `groups` may err together, and so may those in `periods`.
    With `trusts_inputs`, no input value counts as an outlier.
    """

    encoding: Encoding
    cells: Matrix
    y: Vector
    weights: Vector
    offset: Vector | float = 0.0
    stands_for: Vector | float = 1.0
    groups: Indices | None = None
    periods: Indices | None = None
    trusts_inputs: bool = False

    def __len__(self) -> int:
        return len(self.y)

    def column(self, name: str) -> Vector:
        return self.cells[:, self.encoding.position[name]]

    def sorted_values(self, name: str, keeps_outliers: bool = False) -> Vector:
        """An input's values: without gaps, and never empty."""
        values = self.column(name)
        values = np.sort(values[~np.isnan(values)])
        if not len(values):
            return np.zeros(1)
        low, high = fences(values, OUTLYING_INPUTS)
        return values if keeps_outliers or self.trusts_inputs else values[(values >= low) & (values <= high)]

    def design(self, term: Term) -> csr_array:
        """Each row's value in each of the term's slots, (rows, slots)."""
        entries, rows = self._entries(term), len(self)
        slots, values = np.empty((rows, len(entries)), np.int32), np.empty((rows, len(entries)))
        for corner, (slot, value) in enumerate(entries):
            slots[:, corner], values[:, corner] = slot, 1.0 if value is None else value
        starts = np.arange(0, slots.size + 1, len(entries), dtype=np.int32)
        return csr_array((values.ravel(), slots.ravel(), starts), shape=(rows, self.width(term)))

    def values(self, term: Term, table: Columns) -> Columns:
        """`design(term) @ table` in the table's type, with each column contiguous."""
        parts = []
        for slot, value in self._entries(term):
            parts.append(table.T.take(slot, axis=1))
            if value is not None:
                parts[-1] *= value.astype(table.dtype, copy=False)
        total: Columns = reduce(iadd, parts)
        return total.T

    def means(self, term: Term) -> Vector:
        """The weighted mean of each of the term's slots. With only bases, that is its share of the rows."""
        if term not in self._means:
            weights, width = self.shares, self.width(term)
            sums = (np.bincount(slot, weights if v is None else weights * v, width) for slot, v in self._entries(term))
            self._means[term] = np.sum(list(sums), axis=0)
        return self._means[term]

    def width(self, term: Term) -> int:
        """The count of the term's slots."""
        return math.prod(self.encoding.shape(term))

    @cached_property
    def shares(self) -> Vector:
        """Each row's share of the total weight."""
        return self.weights / float(self.weights.sum())

    def _entries(self, term: Term) -> list[Corner]:
        """The slots in which each row is not 0, and its values there. None stands for values of 1."""
        axes = zip(self.encoding.shape(term), term.bases, strict=True)
        entries = corners((size, *self._locate(basis)) for size, basis in axes) or [
            (np.zeros(len(self), np.intp), None)
        ]
        if (factor := self.encoding.values(term, self.cells)) is None:
            return entries
        return [(slot, factor if share is None else share * factor) for slot, share in entries]

    def _locate(self, basis: Basis) -> tuple[Indices, Vector | None]:
        if basis not in self._places:
            self._places[basis] = self.encoding.locate(basis, self.cells)
        return self._places[basis]

    @cached_property
    def _places(self) -> dict[Basis, tuple[Indices, Vector | None]]:
        return {}

    @cached_property
    def _means(self) -> dict[Term, Vector]:
        return {}


def summing_matrix(groups: Indices, weights: Columns) -> csc_array:
    """A (groups, rows) matrix that gives each group's weighted sum of the rows."""
    return csc_array((weights, groups, np.arange(len(groups) + 1)))
