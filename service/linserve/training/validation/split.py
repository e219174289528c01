"""What every way of splitting rows into test rows and cross-validation folds provides."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask, Vector
from linserve.model.methods_used import Scheme
from linserve.solvers.folds import Fold, k_fold

Numbers = NDArray[np.int64]


class Numbered(Protocol):
    """Rows or a batch. `group` and `order` hold the values of `group_by` and `order_by`, where those are set."""

    @property
    def row(self) -> Numbers: ...

    @property
    def group(self) -> Vector | None: ...

    @property
    def order(self) -> Vector | None: ...


class Split(Struct, frozen=True):
    """Each row is in one *segment*. A fold of cross-validation is fitted to some segments and scored on others.

    A row's *bucket* is its segment, plus `segments` if it is held out. Each bucket is summarised apart, so it must not
    depend on the other rows of a block. `first_row` is the count of rows that an earlier version has read.
    """

    seed: int
    test_size: float
    folds: int
    first_row: int = 0

    scheme: ClassVar[Scheme]

    def held_out(self, rows: Numbered) -> Mask:
        """The rows that the fit behind the test metrics must not see."""
        raise NotImplementedError

    def tested(self, rows: Numbered) -> Mask:
        """Those of the held-out rows on which that fit is measured."""
        return self.held_out(rows)

    @property
    def tested_from(self) -> float | None:
        """The value of `order_by` at which the test rows begin."""
        return None

    @property
    def segments(self) -> int:
        return self.folds

    def segment(self, rows: Numbered) -> Numbers:
        raise NotImplementedError

    def schedule(self) -> list[Fold]:
        """The folds, some of which may have no rows."""
        return k_fold(self.folds)

    def stored_as(self, segment: int) -> int:
        """The number, below `folds`, under which a version keeps a segment's summary for `append`."""
        return segment

    def recalled(self, rows: Mapping[int, int]) -> dict[int, int]:
        """The segment of each summary that an earlier version kept, given the count of `rows` in each."""
        return {number: number % self.folds for number in rows}

    def buckets(self, training_only: bool = False) -> range:
        return range(self.segments * (2 if self.test_size and not training_only else 1))

    def bucket(self, rows: Numbered) -> Numbers:
        return self.segment(rows) + self.segments * self.held_out(rows)

    def members(self, rows: Numbered) -> Iterator[tuple[int, Indices]]:
        """Each bucket that some of the rows are in, and those rows' indexes."""
        bucket_of = self.bucket(rows)
        for bucket in self.buckets():
            if len(members := (bucket_of == bucket).nonzero()[0]):
                yield bucket, members
