"""Which rows go into a bounded sample, such as the one that a model keeps for plots and drift."""

from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from linserve.tables.table import Table
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import Rows
from linserve.training.mapping import Mapper

SAMPLE_ROWS = 2_000
SAMPLE_CELLS = 500_000


def sample_size(inputs: int) -> int:
    return max(1, min(SAMPLE_ROWS, SAMPLE_CELLS // inputs))


def pick_rows(rows: int, wanted: float, seed: int) -> NDArray[np.int64]:
    """`wanted` of the numbers below `rows`, at random and in order."""
    return np.arange(rows) if wanted >= rows else _picked(rows, round(wanted), seed).copy()


def sample_rows(reader: LabelledRowReader, table: Table, wanted: float, seed: int, mapper: Mapper) -> Rows:
    """Those of `wanted` random rows that the reader keeps."""
    return Rows.join(list(mapper.map(partial(reader.among, pick_rows(table.rows, wanted, seed)), table.blocks)))


@lru_cache(maxsize=4)
def _picked(rows: int, wanted: int, seed: int) -> NDArray[np.int64]:
    return np.sort(np.random.default_rng(seed).choice(rows, wanted, replace=False, shuffle=False))
