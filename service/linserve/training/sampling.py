"""The bounded sample of rows that a model keeps for plots and drift."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from linserve.features.inputs import Input, Matrix
from linserve.model.parts import Sample
from linserve.training.rows import Rows

SAMPLE_ROWS = 2_000
SAMPLE_CELLS = 500_000


def sample_size(inputs: int) -> int:
    return max(1, min(SAMPLE_ROWS, SAMPLE_CELLS // inputs))


def pick_rows(rows: int, wanted: float, seed: int) -> NDArray[np.int64]:
    """`wanted` of the numbers below `rows`, at random and in order."""
    if wanted >= rows:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, round(wanted), replace=False, shuffle=False))


def sample_of(inputs: Sequence[Input], rows: Rows, scores: Matrix, held_out: NDArray[np.bool_]) -> Sample:
    columns = dict(zip([column.name for column in inputs], rows.cells.T, strict=True))
    return Sample(rows.row, columns, rows.y, scores, held_out)
