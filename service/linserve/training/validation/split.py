"""Which rows are held out, and which fold each row is in. Both depend only on the seed and the row's number."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.terms.inputs import Vector

Numbers = NDArray[np.int64]

# Rows are dealt in short runs, each shuffled by one of a few seeded permutations, so that shares come out
# nearly exact on small tables too, and no period in the data lines up with a fold.
RUN = 10
PERMUTATIONS = 200


class Split(Struct, frozen=True):
    """A row's group is its fold, plus `folds` if it is held out. `first_row` is the count of rows already learned."""

    seed: int
    test_size: float
    folds: int
    first_row: int = 0

    def groups(self, training_only: bool = False) -> range:
        return range(self.folds * (2 if self.test_size and not training_only else 1))

    def held_out(self, row: Numbers) -> NDArray[np.bool_]:
        if not self.test_size:
            return np.zeros(len(row), bool)
        return _deal(row + self.first_row, RUN, self.seed, 0) < self.test_size * RUN

    def fold(self, row: Numbers) -> Numbers:
        if self.folds == 1:
            return np.zeros(len(row), np.int64)
        return _deal(row + self.first_row, self.folds, self.seed, 1).astype(np.int64)

    def group(self, row: Numbers) -> Numbers:
        return self.fold(row) + self.folds * self.held_out(row)

    def members(self, row: Numbers) -> Iterator[tuple[int, NDArray[np.intp]]]:
        """Each group that some of the rows are in, and those rows' indexes."""
        if len(self.groups()) == 1 and len(row):
            yield 0, np.arange(len(row))
            return
        group_of = self.group(row)
        for group in self.groups():
            if len(members := (group_of == group).nonzero()[0]):
                yield group, members


def _deal(row: Numbers, run: int, seed: int, stream: int) -> Vector:
    """A number in [0, run) for each row; the rows of one run get different whole parts."""
    if not len(row):
        return np.zeros(0)
    first, last = int(row.min()) // run, int(row.max()) // run
    choice = _mix(np.arange(first, last + 1, dtype=np.uint64) + np.uint64((2 * seed + stream) << 31))
    dealt: Vector = _permutations(run, seed, stream)[choice % np.uint64(PERMUTATIONS * run)]
    return dealt.take(row - first * run)


@lru_cache(maxsize=16)
def _permutations(run: int, seed: int, stream: int) -> Vector:
    """Rows of a permutation plus one fraction. Every rotation of its values is there, so no place is favoured."""
    rng = np.random.default_rng([seed, stream])
    shuffled = rng.permuted(np.tile(np.arange(run), (PERMUTATIONS, 1)), axis=1)
    fractions = (np.arange(PERMUTATIONS)[:, None] + 0.5) / PERMUTATIONS
    dealt: Vector = (shuffled + np.arange(run)[:, None, None]) % run + fractions
    return dealt.reshape(-1, run)


def _mix(x: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """The SplitMix64 hash."""
    x = x * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
