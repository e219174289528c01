"""What every way of splitting rows into test rows and cross-validation folds provides."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask

Numbers = NDArray[np.int64]


class Numbered(Protocol):
    """Rows or a batch."""

    @property
    def row(self) -> Numbers: ...


class Split(Struct, frozen=True):
    """A row's *bucket* is its fold, plus `folds` if it is held out. Each bucket is summarised apart.

    A row's bucket must not depend on the other rows of its block. `first_row` is the count of rows already learned.
    """

    seed: int
    test_size: float
    folds: int
    first_row: int = 0

    def held_out(self, rows: Numbered) -> Mask:
        raise NotImplementedError

    def fold(self, rows: Numbered) -> Numbers:
        raise NotImplementedError

    def buckets(self, training_only: bool = False) -> range:
        return range(self.folds * (2 if self.test_size and not training_only else 1))

    def bucket(self, rows: Numbered) -> Numbers:
        return self.fold(rows) + self.folds * self.held_out(rows)

    def members(self, rows: Numbered) -> Iterator[tuple[int, Indices]]:
        """Each bucket that some of the rows are in, and those rows' indexes."""
        if len(self.buckets()) == 1 and len(rows.row):
            yield 0, np.arange(len(rows.row))
            return
        bucket_of = self.bucket(rows)
        for bucket in self.buckets():
            if len(members := (bucket_of == bucket).nonzero()[0]):
                yield bucket, members
