"""The rows of an epoch of mini-batch descent, scaled and in order, whatever blocks they are stored in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.solvers.descent.surface import Surface
from linserve.solvers.design import Batch
from linserve.solvers.objective import Scaling
from linserve.solvers.passes import PIECE_CELLS

# Rows are shuffled within windows of this many cells, and the windows among themselves, which bounds memory.
WINDOW_CELLS = 2**24


class ScaledRows(NamedTuple):
    """Whole mini-batches. Z is [1, scaled terms], with 0 in place of the 1 when the intercept is fixed.

    `shares` are the rows' weights in their mini-batch's mean, and `done` is the share of the epoch before this piece.
    `chosen` is for `EpochRows.target`.
    """

    Z: Matrix
    chosen: NDArray[np.int64]
    shares: Vector
    done: float


class EpochRows:
    """Yields an epoch's rows in pieces.

    Each piece but an epoch's shortest is a multiple of `run` rows, which is a multiple of the batch size.
    """

    def __init__(
        self, surface: Surface, scaling: Scaling, batch_size: int, run: int, shuffler: np.random.Generator | None
    ) -> None:
        self._surface, self._scaling, self._batch_size, self._shuffler = surface, scaling, batch_size, shuffler
        width = max(surface.shape[0], 16)
        self._piece = run * max(1, PIECE_CELLS // (run * width))
        self._window = self._piece * max(1, WINDOW_CELLS // (self._piece * width))
        self._starts = np.cumsum([0, *surface.batches.map(_count)])
        self._Z = np.empty((min(self._window, surface.rows), surface.shape[0]))
        self._y = np.empty(len(self._Z))
        self._weights: Vector | None = None
        # numpy is slow along short rows, so these are repeated for all the rows that are stored at a time.
        self._centre = np.tile(np.append(0.0, scaling.centre), (min(1 + PIECE_CELLS // width, surface.rows), 1))
        self._factor = np.tile(np.append(1.0, 1 / scaling.scale), (len(self._centre), 1))
        self._loaded = -1

    def epoch(self) -> Iterator[ScaledRows]:
        rows, done = self._surface.rows, 0
        for start in self._order(-(-rows // self._window)) * self._window:
            stop = min(start + self._window, rows)
            if start != self._loaded:
                self._load(start, stop)
            order = self._order(stop - start)
            for first in range(0, len(order), self._piece):
                chosen = order[first : first + self._piece]
                yield ScaledRows(self._Z.take(chosen, axis=0), chosen, self._shares(chosen), done / rows)
                done += len(chosen)

    def target(self, piece: ScaledRows) -> Matrix:
        """What the fitted values of the latest piece are measured against."""
        return self._surface.family.observed(self._y.take(piece.chosen))

    def _order(self, count: int) -> NDArray[np.int64]:
        return np.arange(count) if self._shuffler is None else self._shuffler.permutation(count)

    def _load(self, start: int, stop: int) -> None:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        step = len(self._centre)
        for index in range(first, last + 1):
            batch, offset = self._surface.batches[index], self._starts[index]
            for row in range(max(start, offset), end := min(stop, self._starts[index + 1]), step):
                self._store(row - start, batch.take(slice(row - offset, min(row + step, end) - offset)))
        self._loaded = start

    def _store(self, place: int, batch: Batch) -> None:
        rows = slice(place, place + len(batch.y))
        Z = self._Z[rows]
        Z[:, 0], Z[:, 1:] = self._scaling.fixed_intercept is None, batch.X.to_array()
        Z -= self._centre[: len(Z)]
        Z *= self._factor[: len(Z)]
        self._y[rows] = batch.y
        if batch.weights is not None:
            self._weights = np.empty(len(self._y)) if self._weights is None else self._weights
            self._weights[rows] = batch.weights / self._surface.mean_weight

    def _shares(self, chosen: NDArray[np.int64]) -> Vector:
        shares = (np.ones(len(chosen)) if self._weights is None else self._weights.take(chosen)) / self._batch_size
        if short := len(shares) % self._batch_size:
            shares[-short:] *= self._batch_size / short
        return shares


def _count(batch: Batch) -> int:
    return len(batch.y)
