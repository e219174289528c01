"""Test rows and folds taken at random. Both depend only on the seed and the row's number."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Mask, Vector
from linserve.model.hashing import splitmix
from linserve.training.validation.split import Numbered, Numbers, Split

# Rows are dealt in short runs, each shuffled by one of a few seeded permutations, so that shares come out
# nearly exact on small tables too, and no period in the data lines up with a fold.
RUN = 10
PERMUTATIONS = 200
# Test rows and folds are dealt by independent random streams.
TESTS, FOLDS = 0, 1


class RandomSplit(Split, frozen=True):
    scheme = "random"

    def held_out(self, rows: Numbered) -> Mask:
        if not self.test_size:
            return np.zeros(len(rows.row), bool)
        return self._deal(rows.row, _held_out_places(self.seed, self.test_size), TESTS)

    def segment(self, rows: Numbered) -> Numbers:
        if self.folds == 1:
            return np.zeros(len(rows.row), np.int64)
        return self._deal(rows.row, _fold_places(self.seed, self.folds), FOLDS).astype(np.int64)

    def _deal(self, row: Numbers, patterns: NDArray[Any], stream: int) -> NDArray[Any]:
        """Each run of rows draws one of `patterns`, which have an entry for each place in a run."""
        count, run = patterns.shape
        if not len(row):
            return patterns[0, :0]
        first, last = ((int(end) + self.first_row) // run for end in (row.min(), row.max()))
        choice = splitmix(np.arange(first, last + 1, dtype=np.uint64) + np.uint64((2 * self.seed + stream) << 31))
        dealt = patterns.take((choice % np.uint64(count)).view(np.int64), axis=0)
        return np.asarray(dealt.take(row - (first * run - self.first_row)))


@lru_cache(maxsize=8)
def _held_out_places(seed: int, test_size: float) -> Mask:
    return _permutations(RUN, seed, TESTS) < test_size * RUN


@lru_cache(maxsize=8)
def _fold_places(seed: int, folds: int) -> NDArray[np.int16]:
    return _permutations(folds, seed, FOLDS).astype(np.int16)


def _permutations(run: int, seed: int, stream: int) -> Vector:
    """Rows of a permutation plus one fraction. Every rotation of its values is there, so no place is favoured."""
    rng = np.random.default_rng([seed, stream])
    shuffled = rng.permuted(np.tile(np.arange(run), (PERMUTATIONS, 1)), axis=1)
    fractions = (np.arange(PERMUTATIONS)[:, None] + 0.5) / PERMUTATIONS
    dealt: Vector = (shuffled + np.arange(run)[:, None, None]) % run + fractions
    return dealt.reshape(-1, run)
