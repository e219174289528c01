"""The rows of an epoch of mini-batch descent, scaled and in order, whatever blocks they are stored in."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.features.inputs import Matrix, Vector
from linserve.solvers.design import Batch
from linserve.solvers.gradient_surface import Surface
from linserve.solvers.losses import observed
from linserve.solvers.objective import Scaling
from linserve.solvers.passes import weights_of

# Rows are shuffled within windows of this many cells, and the windows among themselves, which bounds memory.
WINDOW_CELLS = 2**24
# A piece stays in the processor's cache while its steps are taken.
PIECE_CELLS = 2**16


class Piece(NamedTuple):
    """Whole mini-batches. Z is [1, scaled terms], with 0 in place of the 1 when the intercept is fixed.

    `shares` are the rows' weights in their mini-batch's mean, and `done` is the share of the epoch before this piece.
    """

    Z: Matrix
    target: Matrix
    shares: Vector
    done: float


class Rows:
    """Each piece but an epoch's shortest is a multiple of `run` rows, which is a multiple of the batch size."""

    def __init__(
        self, surface: Surface, scaling: Scaling, batch_size: int, run: int, shuffler: np.random.Generator | None
    ) -> None:
        self._surface, self._scaling, self._batch_size, self._shuffler = surface, scaling, batch_size, shuffler
        width = max(surface.shape[0], 16)
        self._piece = run * max(1, PIECE_CELLS // (run * width))
        self._window = self._piece * max(1, WINDOW_CELLS // (self._piece * width))
        self._starts = np.cumsum([0, *surface.batches.map(_count)])
        self._Z = np.empty((min(self._window, surface.rows), surface.shape[0]))
        self._y, self._weights = np.empty((2, len(self._Z)))
        self._loaded = -1

    def epoch(self) -> Iterator[Piece]:
        rows, done = self._surface.rows, 0
        for start in self._order(-(-rows // self._window)) * self._window:
            stop = min(start + self._window, rows)
            if start != self._loaded:
                self._load(start, stop)
            order = self._order(stop - start)
            for first in range(0, len(order), self._piece):
                chosen = order[first : first + self._piece]
                target = observed(self._y[chosen], self._surface.classes)
                yield Piece(self._Z.take(chosen, axis=0), target, self._shares(self._weights[chosen]), done / rows)
                done += len(chosen)

    def _order(self, count: int) -> NDArray[np.int64]:
        return np.arange(count) if self._shuffler is None else self._shuffler.permutation(count)

    def _load(self, start: int, stop: int) -> None:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        for index in range(first, last + 1):
            batch, offset = self._surface.batches[index], self._starts[index]
            for row in range(max(start, offset), end := min(stop, self._starts[index + 1]), self._piece):
                self._store(row - start, batch.take(slice(row - offset, min(row + self._piece, end) - offset)))
        self._loaded = start

    def _store(self, place: int, batch: Batch) -> None:
        rows = slice(place, place + len(batch.y))
        Z = self._Z[rows]
        np.subtract(batch.X.to_array(), self._scaling.centre, out=Z[:, 1:])
        Z[:, 0] = self._scaling.fixed_intercept is None
        Z *= np.append(1.0, 1 / self._scaling.scale)
        self._y[rows], self._weights[rows] = batch.y, weights_of(batch) / self._surface.mean_weight

    def _shares(self, weights: Vector) -> Vector:
        shares = weights / self._batch_size
        if short := len(shares) % self._batch_size:
            shares[-short:] *= self._batch_size / short
        return shares


def _count(batch: Batch) -> int:
    return len(batch.y)
