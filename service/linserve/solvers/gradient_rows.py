"""The rows of an epoch of mini-batch descent, scaled and in order, whatever blocks they are stored in."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from linserve.features.inputs import Matrix, Vector
from linserve.solvers.design import Batch
from linserve.solvers.gradient_surface import Surface
from linserve.solvers.losses import observed
from linserve.solvers.objective import Scaling
from linserve.solvers.passes import joined, weights_of

# Rows are shuffled within windows of this many cells, and the windows among themselves, which bounds memory.
WINDOW_CELLS = 2**23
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
        self._piece = run * max(1, PIECE_CELLS // (run * max(surface.shape[0], 16)))
        self._window = self._piece * max(1, WINDOW_CELLS // (self._piece * max(surface.shape[0], 16)))
        self._starts = np.cumsum([0, *surface.batches.map(_count)])

    def epoch(self) -> Iterator[Piece]:
        rows, done = self._surface.rows, 0
        if rows <= self._piece:
            Z, target, weights = self._all_scaled
            order = self._order(rows)
            yield Piece(Z[order], target[order], self._shares(weights[order]), 0.0)
            return
        for start in self._order(-(-rows // self._window)) * self._window:
            window = self._all if rows <= self._window else self._read(start, min(start + self._window, rows))
            order = self._order(len(window.y))
            for first in range(0, len(order), self._piece):
                Z, target, weights = self._scaled(window.take(order[first : first + self._piece]))
                yield Piece(Z, target, self._shares(weights), done / rows)
                done += len(Z)

    def _order(self, count: int) -> np.typing.NDArray[np.int64]:
        return np.arange(count) if self._shuffler is None else self._shuffler.permutation(count)

    @cached_property
    def _all(self) -> Batch:
        return self._read(0, self._surface.rows)

    @cached_property
    def _all_scaled(self) -> tuple[Matrix, Matrix, Vector]:
        return self._scaled(self._all)

    def _read(self, start: int, stop: int) -> Batch:
        first, last = np.searchsorted(self._starts, [start, stop - 1], side="right") - 1
        parts = [
            self._surface.batches[index].take(slice(max(start - self._starts[index], 0), stop - self._starts[index]))
            for index in range(first, last + 1)
        ]
        return joined(parts)

    def _scaled(self, batch: Batch) -> tuple[Matrix, Matrix, Vector]:
        Z = np.empty((len(batch.y), self._surface.shape[0]))
        Z[:, 0] = self._scaling.fixed_intercept is None
        Z[:, 1:] = batch.X.to_array()
        Z -= np.append(0.0, self._scaling.centre)
        Z *= np.append(1.0, 1 / self._scaling.scale)
        return Z, observed(batch.y, self._surface.classes), weights_of(batch) / self._surface.mean_weight

    def _shares(self, weights: Vector) -> Vector:
        shares = weights / self._batch_size
        if short := len(shares) % self._batch_size:
            shares[-short:] *= self._batch_size / short
        return shares


def _count(batch: Batch) -> int:
    return len(batch.y)
