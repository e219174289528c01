"""Labelled rows, and the sparse design matrix of any term over them."""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct
from scipy.sparse import csr_array

from linserve.arrays import Indices, Matrix, Vector
from linserve.terms.encoding import Encoding, Term, corners
from linserve.terms.transforms import Basis


class Observations(Struct, frozen=True, dict=True):
    """`encoding` gives the inputs and the stand-ins for gaps; its own terms play no part.

    In a sample of a larger table, a row `stands_for` so many of the table's, and its weight includes that factor.
    Rows with the same number in `groups` may err together, and so may those in `periods`.
    """

    encoding: Encoding
    cells: Matrix
    y: Vector
    weights: Vector
    offset: Vector | float = 0.0
    stands_for: Vector | float = 1.0
    groups: Indices | None = None
    periods: Indices | None = None

    def __len__(self) -> int:
        return len(self.y)

    def column(self, name: str) -> Vector:
        return self.cells[:, self.encoding.position[name]]

    def design(self, term: Term) -> csr_array:
        """Each row's value in each of the term's slots, (rows, slots)."""
        shape, rows = self.encoding.shape(term), len(self)
        places = corners((size, *self._locate(basis)) for size, basis in zip(shape, term.bases, strict=True))
        count = max(len(places), 1)
        slots, values = np.zeros((rows, count), np.int32), np.ones((rows, count))
        for corner, (slot, share) in enumerate(places):
            slots[:, corner] = slot
            if share is not None:
                values[:, corner] = share
        if (factor := self.encoding.values(term, self.cells)) is not None:
            values *= factor[:, None]
        starts = np.arange(0, rows * count + 1, count, dtype=np.int32)
        return csr_array((values.ravel(), slots.ravel(), starts), shape=(rows, math.prod(shape)))

    def means(self, term: Term) -> Vector:
        """The weighted mean of each of the term's slots. With only bases, that is its share of the rows."""
        means: Vector = self.shares @ self.design(term)
        return means

    @cached_property
    def shares(self) -> Vector:
        """Each row's share of the total weight."""
        return self.weights / float(self.weights.sum())

    def _locate(self, basis: Basis) -> tuple[Indices, Vector | None]:
        if basis not in self._places:
            self._places[basis] = self.encoding.locate(basis, self.cells)
        return self._places[basis]

    @cached_property
    def _places(self) -> dict[Basis, tuple[Indices, Vector | None]]:
        return {}


def sums_by(groups: Indices, values: Matrix) -> Matrix:
    """The sum of the rows of `values` in each group."""
    rows = len(groups)
    sums: Matrix = csr_array((np.ones(rows, values.dtype), groups, np.arange(rows + 1))).T @ values
    return sums
