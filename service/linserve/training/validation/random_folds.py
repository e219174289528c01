"""Test rows and folds taken at random. Both depend only on the seed and the row's number."""

from functools import lru_cache

import numpy as np

from linserve.arrays import Mask, Vector
from linserve.model.hashing import splitmix
from linserve.training.validation.split import Numbered, Numbers, Split

# Rows are dealt in short runs, each shuffled by one of a few seeded permutations, so that shares come out
# nearly exact on small tables too, and no period in the data lines up with a fold.
RUN = 10
PERMUTATIONS = 200


class RandomSplit(Split, frozen=True):
    scheme = "random"

    def held_out(self, rows: Numbered) -> Mask:
        if not self.test_size:
            return np.zeros(len(rows.row), bool)
        return _deal(rows.row + self.first_row, RUN, self.seed, 0) < self.test_size * RUN

    def segment(self, rows: Numbered) -> Numbers:
        if self.folds == 1:
            return np.zeros(len(rows.row), np.int64)
        return _deal(rows.row + self.first_row, self.folds, self.seed, 1).astype(np.int64)


def _deal(row: Numbers, run: int, seed: int, stream: int) -> Vector:
    """A number in [0, run) for each row; the rows of one run get different whole parts."""
    if not len(row):
        return np.zeros(0)
    first, last = int(row.min()) // run, int(row.max()) // run
    choice = splitmix(np.arange(first, last + 1, dtype=np.uint64) + np.uint64((2 * seed + stream) << 31))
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
