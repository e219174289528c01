"""Blocks of rows as the solvers see them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from linserve.features.inputs import Matrix, Vector

Result = TypeVar("Result")


@dataclass(frozen=True)
class Design:
    """A matrix X with no intercept column, held as `dense` numeric columns and `sparse` (CSR) level columns.

    Column j of X is column `order[j]` of [dense, sparse]; `order` is None when there is no sparse part.
    """

    dense: Matrix
    sparse: Any = None
    order: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return self.dense.shape[1] if self.order is None else len(self.order)

    def take(self, rows: slice | NDArray[Any]) -> "Design":
        return Design(self.dense[rows], None if self.sparse is None else self.sparse[rows], self.order)

    def to_array(self) -> Matrix:
        if self.order is None:
            return self.dense
        return np.hstack([self.dense, self.sparse.toarray()])[:, self.order]

    def bounds(self) -> Matrix:
        """Two rows: the least and the greatest value of each column."""
        dense = np.array([self.dense.min(axis=0), self.dense.max(axis=0)])
        if self.order is None:
            return dense
        levels = np.vstack([self.sparse.min(axis=0).toarray(), self.sparse.max(axis=0).toarray()])
        return np.hstack([dense, levels])[:, self.order]

    def dot(self, W: Matrix) -> Matrix:
        """X @ W, for a vector or a matrix W."""
        if self.order is None:
            return self.dense @ W
        stored = np.zeros((self.dense.shape[1] + self.sparse.shape[1], *W.shape[1:]))
        stored[self.order] = W
        split = self.dense.shape[1]
        product: Matrix = self.dense @ stored[:split] + self.sparse @ stored[split:]
        return product

    def transpose_dot(self, R: Matrix) -> Matrix:
        """X.T @ R, for a vector or a matrix R."""
        if self.order is None:
            return self.dense.T @ R
        return np.concatenate([self.dense.T @ R, self.sparse.T @ R])[self.order]

    def gram(self, weights: Vector | None = None) -> Matrix:
        """X.T @ diag(weights) @ X, for weights that are not negative."""
        dense, levels = self.dense, self.sparse
        if weights is not None:
            root = np.sqrt(weights)
            dense = dense * root[:, None]
            levels = None if levels is None else sparse.diags_array(root) @ levels
        if self.order is None:
            return dense.T @ dense
        cross = levels.T @ dense
        stored = np.block([[dense.T @ dense, cross.T], [cross, (levels.T @ levels).toarray()]])
        return stored.take(self.order, 0).take(self.order, 1)


@dataclass(frozen=True)
class Batch:
    """Rows to fit. Dense columns are in the data's units, shifted to lie near zero.

    `y` is the target, or a class's index. `weights` are positive. `row` holds the rows' numbers in the table.
    """

    X: Design
    y: Vector
    weights: Vector | None
    row: NDArray[np.int64]

    def take(self, rows: slice | NDArray[Any]) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.X.take(rows), self.y[rows], weights, self.row[rows])


class Batches(Protocol):
    """The rows of one fit, which may not fit in memory at once. No batch is empty."""

    def __len__(self) -> int:
        """The count of batches."""

    def __getitem__(self, index: int) -> Batch: ...

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """The function's result for each batch, in order. It may run on other threads or machines."""


@dataclass(frozen=True)
class HeldBatches:
    """Batches that are already in memory, mapped on the calling thread."""

    batches: Sequence[Batch]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        return self.batches[index]

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        return map(function, self.batches)
