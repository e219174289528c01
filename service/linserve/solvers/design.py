"""Blocks of rows as the solvers see them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Indices, Matrix, Vector

Result = TypeVar("Result")


class Design(Struct, frozen=True):
    """A matrix X with no intercept column, held as `dense` numeric columns and `sparse` (CSR) level columns.

    Column j of X is column `order[j]` of [dense, sparse]; `order` is None when there is no sparse part.

    Products with small results use `np.dot`, since `@` holds the GIL for those and blocks would not run side by side.
    """

    dense: Matrix
    sparse: Any = None
    order: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def width(self) -> int:
        return self.dense.shape[1] if self.order is None else len(self.order)

    def places(self) -> tuple[Indices, Indices]:
        """Which columns of X the `dense` ones are, and which the `sparse` ones."""
        places = np.arange(self.width) if self.order is None else np.argsort(self.order)
        return places[: self.dense.shape[1]], places[self.dense.shape[1] :]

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
            product: Matrix = np.dot(self.dense.T, R)
            return product
        return np.concatenate([np.dot(self.dense.T, R), self.sparse.T @ R])[self.order]

    def gram(self, weights: Vector | None = None) -> Matrix:
        """X.T @ diag(weights) @ X, for weights that are not negative."""
        root = None if weights is None else np.sqrt(weights)
        dense = self.dense if root is None else self.dense * root[:, None]
        numbers: Matrix = np.dot(dense.T, dense)
        if self.order is None:
            return numbers
        numeric, levels = self.places()
        gram = self._level_products(levels, root)
        cross = self.sparse.T @ (dense if root is None else dense * root[:, None])
        gram[np.ix_(numeric, numeric)] = numbers
        gram[np.ix_(levels, numeric)], gram[np.ix_(numeric, levels)] = cross, cross.T
        return gram

    def _level_products(self, places: NDArray[np.intp], root: Vector | None) -> Matrix:
        """The cross-products of the sparse columns.

        A row has at most one entry per category, and summing their pairs is far quicker than a sparse product.
        """
        width, lengths = self.width, np.diff(self.sparse.indptr)
        shape, indices, values = (len(self), lengths.max(initial=0)), self.sparse.indices, self.sparse.data
        if len(values) < shape[0] * shape[1]:
            filled = np.arange(shape[1]) < lengths[:, None]
            indices, values = np.zeros(shape, np.intp), np.zeros(shape)
            indices[filled], values[filled] = self.sparse.indices, self.sparse.data
        columns = places.take(indices.reshape(shape).T)
        values = np.multiply(values.reshape(shape).T, 1.0 if root is None else root, order="C")
        half = np.zeros((width, width))
        for first in range(len(columns) - 1):
            pairs = columns[first] * width + columns[first + 1 :]
            np.add.at(half.ravel(), pairs.ravel(), (values[first] * values[first + 1 :]).ravel())
        gram = half + half.T
        gram.flat[:: width + 1] += np.bincount(columns.ravel(), np.square(values).ravel(), width)
        return gram


class Batch(Struct, frozen=True):
    """Rows to fit. Dense columns are in the data's units, shifted to lie near zero.

    `y` is the target, or a class's index. `weights` are positive. `row` holds the rows' numbers in the table.
    `offset` is added to each row's score, and has no coefficient: it is the logarithm of the row's exposure.
    `group` and `order` hold the values of `group_by` and `order_by`, which decide a row's fold.
    """

    X: Design
    y: Vector
    weights: Vector | None
    row: NDArray[np.int64]
    offset: Vector | None = None
    group: Vector | None = None
    order: Vector | None = None

    def take(self, rows: slice | NDArray[Any]) -> "Batch":
        optional = self.weights, self.offset, self.group, self.order
        weights, *others = (None if each is None else each[rows] for each in optional)
        return Batch(self.X.take(rows), self.y[rows], weights, self.row[rows], *others)


class Batches(Protocol):
    """The rows of one fit, which may not fit in memory at once. No batch is empty."""

    def __len__(self) -> int:
        """The count of batches."""

    def __getitem__(self, index: int) -> Batch: ...

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        """The function's result for each batch, in order. It may run on other threads or machines."""


class HeldBatches(Struct, frozen=True):
    """Batches that are already in memory, mapped on the calling thread."""

    batches: Sequence[Batch]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Batch:
        return self.batches[index]

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        return map(function, self.batches)
