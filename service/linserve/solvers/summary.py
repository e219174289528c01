"""A small summary of many rows, from which least squares and its penalised kin follow exactly.

With Z = sqrt(weights) * [1, X, y], a summary stands for Z.T @ Z. Summaries of disjoint rows merge. They are
never subtracted, since cancellation can leave nothing of the answer.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.solvers.design import Batch
from linserve.solvers.lapack import lapack
from linserve.solvers.passes import weights_of
from linserve.solvers.qr import column_squares, triangular

# Rows are made dense about this many cells at a time for a QR factorisation, which keeps it in cache.
QR_CELLS = 1 << 17


class Summary(Struct, frozen=True, dict=True):
    """Z.T @ Z is `gram` plus P.T @ P for each of `pieces`. Few rows stay as they are, so wide data stays cheap.

    A `precise` summary is condensed by QR. Otherwise it is condensed into cross-products, which is several
    times faster but squares the condition number. `bounds` holds the least and greatest of each column of X.
    A `rounded` one holds rows that went through cross-products in an earlier training.
    """

    rows: int
    precise: bool
    pieces: tuple[Matrix, ...] = ()
    gram: Matrix | None = None
    log_weights: float = 0.0
    bounds: Matrix | None = None
    rounded: bool = False

    @property
    def has_every_digit(self) -> bool:
        return self.precise and not self.rounded

    @property
    def squares(self) -> Vector:
        """The diagonal of Z.T @ Z."""
        squares = list(map(column_squares, self.pieces))
        return reduce(np.add, squares if self.gram is None else [*squares, self.gram.diagonal().copy()])

    @property
    def trace(self) -> float:
        """The sum of `squares`, which is quicker to find."""
        trace = 0.0 if self.gram is None else float(self.gram.trace())
        for piece in self.pieces:
            flat = piece.ravel("K")
            trace += float(flat.dot(flat))
        return trace

    @cached_property
    def root(self) -> Matrix:
        """A few rows that have the same cross-products as all the rows of Z."""
        if self.gram is not None:
            return _square_root(sum((piece.T @ piece for piece in self.pieces), self.gram))
        stacked = self.pieces[0] if len(self.pieces) == 1 else np.vstack(self.pieces)
        return triangular(stacked) if len(stacked) > stacked.shape[1] else stacked


def summarise(batch: Batch, precise: bool, with_bounds: bool = False) -> Summary:
    rows, width = len(batch.y), batch.X.width + 2
    log_weights = 0.0 if batch.weights is None else float(np.log(batch.weights).sum())
    bounds = batch.X.bounds() if with_bounds else None
    if not precise and rows > width:
        return Summary(rows, precise, (), _cross_products(batch), log_weights, bounds)
    step = max(4 * width, QR_CELLS // width)
    first = batch if rows <= step else batch.take(slice(step))
    summary = Summary(rows, precise, (_weighted_rows(first),), None, log_weights, bounds)
    for start in range(step, rows, step):
        summary = merge([summary, Summary(0, precise, (_weighted_rows(batch.take(slice(start, start + step))),))])
    return summary


def merge(parts: Sequence[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    grams = [part.gram for part in parts if part.gram is not None]
    bounds = [part.bounds for part in parts if part.bounds is not None]
    merged = Summary(
        rows=sum(part.rows for part in parts),
        precise=all(part.precise for part in parts),
        pieces=tuple(piece for part in parts for piece in part.pieces),
        gram=reduce(np.add, grams) if grams else None,
        log_weights=sum(part.log_weights for part in parts),
        bounds=np.array([np.min(bounds, axis=0)[0], np.max(bounds, axis=0)[1]]) if bounds else None,
        rounded=any(part.rounded for part in parts),
    )
    return _condensed(merged)


def _condensed(summary: Summary) -> Summary:
    if not summary.pieces or sum(map(len, summary.pieces)) <= 2 * summary.pieces[0].shape[1]:
        return summary
    stacked = np.vstack(summary.pieces)
    if summary.precise:
        return replace(summary, pieces=(triangular(stacked),))
    gram = stacked.T @ stacked
    return replace(summary, pieces=(), gram=gram if summary.gram is None else gram + summary.gram)


def _weighted_rows(batch: Batch) -> Matrix:
    X = batch.X.to_array()
    # Z takes X's order in memory, so that the copy transposes nothing.
    Z = np.empty_like(X, np.float64, shape=(len(X), X.shape[1] + 2))
    Z[:, 0], Z[:, 1:-1], Z[:, -1] = 1.0, X, batch.y
    if batch.weights is not None:
        Z *= np.sqrt(batch.weights)[:, None]
    return Z


def _cross_products(batch: Batch) -> Matrix:
    weights = weights_of(batch)
    gram = np.empty((batch.X.width + 2,) * 2)
    gram[1:-1, 1:-1] = batch.X.gram(batch.weights)
    for edge, weighted in (0, weights), (-1, weights * batch.y):
        gram[edge, 1:-1] = gram[1:-1, edge] = batch.X.transpose_dot(weighted)
        gram[edge, -1] = np.dot(weighted, batch.y)
    gram[0, 0], gram[-1, 0] = weights.sum(), gram[0, -1]
    return gram


def _square_root(gram: Matrix) -> Matrix:
    """A root of `gram` by pivoted Cholesky, since a category's levels sum to the ones and make it singular."""
    norms = np.sqrt(gram.diagonal())
    safe = np.where(norms > 0, norms, 1.0)
    factor, pivots, rank, _ = lapack.dpstrf((gram / safe / safe[:, None]).T, overwrite_a=True)
    root: Matrix = np.triu(factor[:rank]).take(np.argsort(pivots), axis=1) * norms
    return root
