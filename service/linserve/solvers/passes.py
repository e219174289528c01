"""Passes over batches, and views of them, that the iterative solvers share."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy
from msgspec import Struct
from msgspec.structs import astuple, replace

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.solvers.design import Batch, Batches, Design, Result
from linserve.solvers.objective import Scaling

# A piece of this many cells stays in the processor's cache while it is worked on.
PIECE_CELLS = 2**16


def total(batches: Batches, function: Callable[[Batch], tuple[Any, ...]]) -> list[Any]:
    """The sums, over all batches, of the numbers and new arrays that the function returns."""
    results = batches.map(partial(_quietly, function))
    sums = list(next(results))
    for result in results:
        for index, part in enumerate(result):
            sums[index] += part
    return sums


@np.errstate(all="ignore")
def _quietly(function: Callable[[Batch], Result], batch: Batch) -> Result:
    """Call the function with numpy's warnings off, since other threads do not share the caller's error state.

    A step that overshoots may overflow, which its sums show.
    """
    return function(batch)


def weights_of(batch: Batch) -> Vector:
    return np.ones(len(batch.y)) if batch.weights is None else batch.weights


def only_rows(batch: Batch, kept: Mask) -> Batch:
    """The batch with a weight of 0 on its other rows, which leaves them out without copying any."""
    return replace(batch, weights=weights_of(batch) * kept)


class MappedBatches(Struct, frozen=True):
    """Batches that a picklable function changes as they are read."""

    batches: Batches
    change: Callable[[Batch], Batch]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        return self.change(self.batches[index])

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        return self.batches.map(partial(_after, self.change, function))


def _after(change: Callable[[Batch], Batch], function: Callable[[Batch], Result], batch: Batch) -> Result:
    return function(change(batch))


def joined(parts: Sequence[Batch]) -> Batch:
    if len(parts) == 1:
        return parts[0]
    first = parts[0]
    levels = None if first.X.sparse is None else scipy.sparse.vstack([part.X.sparse for part in parts], format="csr")
    X = Design(np.concatenate([part.X.dense for part in parts]), levels, first.X.order)
    by_field = zip(*(astuple(part)[1:] for part in parts), strict=True)
    vectors: list[Any] = [None if arrays[0] is None else np.concatenate(arrays) for arrays in by_field]
    return Batch(X, *vectors)


def sample_of(batches: Batches, share: float) -> Batch:
    """About that share of the rows, spread over the whole table and the same at any block size."""
    return joined(list(batches.map(partial(_sampled, share))))


def _sampled(share: float, batch: Batch) -> Batch:
    # Multiples of the golden ratio fall in step with no short cycle in the rows.
    place = batch.row * 0.6180339887498949
    return batch.take(np.flatnonzero(place - np.floor(place) < share))


def pieces(X: Design) -> Iterator[tuple[slice, Design]]:
    """X in pieces that stay in the processor's cache, for work that copies the rows. A sparse X stays whole."""
    size = len(X) if X.sparse is not None else max(PIECE_CELLS // (X.width + 1), 4 * X.width)
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        yield rows, X if size >= len(X) else X.take(rows)


def only_columns(X: Design, columns: Indices) -> Design:
    """X with just these columns, which are in rising order."""
    if len(columns) == X.width:
        return X
    if X.order is None:
        return Design(X.dense[:, columns])
    stored, split = X.order[columns], X.dense.shape[1]
    kept = np.sort(stored)
    levels = X.sparse[:, kept[kept >= split] - split]
    return Design(X.dense[:, kept[kept < split]], levels, np.searchsorted(kept, stored))


def squared(X: Design) -> Design:
    return Design(np.square(X.dense), None if X.sparse is None else X.sparse.power(2), X.order)


def column_moments(batches: Batches, scaling: Scaling) -> tuple[Vector, Vector]:
    """Each column's mean and variance; or, with a fixed intercept, its centre and its mean square about that."""
    weight, first, second = total(batches, _column_sums)
    mean = first / weight
    centre = mean if scaling.fixed_intercept is None else scaling.centre
    return centre, np.maximum(second / weight - np.square(mean), 0) + np.square(mean - centre)


def _column_sums(batch: Batch) -> tuple[float, Vector, Vector]:
    weights = weights_of(batch)
    return weights.sum(), batch.X.transpose_dot(weights), squared(batch.X).transpose_dot(weights)


def with_intercept(X: Design, R: Matrix) -> Matrix:
    """[1, X].T @ R."""
    return np.concatenate([np.add.reduce(R, keepdims=True), X.transpose_dot(R)])
