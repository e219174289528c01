"""The bounded sample of rows that a model keeps for plots and drift."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.model.parts import Sample
from linserve.terms.inputs import Input
from linserve.training.design.rows import Rows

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
    return Sample(rows.row, _Columns(inputs, rows.cells), rows.y, scores, held_out, rows.weights)


class _Columns(Mapping[str, Vector]):
    """A matrix's columns by name. There may be thousands, and a model that is not stored never asks for them."""

    def __init__(self, inputs: Sequence[Input], cells: Matrix) -> None:
        self._inputs, self._cells = inputs, cells

    @cached_property
    def _position(self) -> dict[str, int]:
        return {column.name: index for index, column in enumerate(self._inputs)}

    def __getitem__(self, name: str) -> Vector:
        return self._cells[:, self._position[name]]

    def __iter__(self) -> Iterator[str]:
        return iter(self._position)

    def __len__(self) -> int:
        return len(self._inputs)
