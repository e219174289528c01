"""Coordinates in which the robust solvers work, where a fit's numeric columns are orthonormal."""

from typing import Any

import numpy as np
import scipy
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.solvers.design import Batch
from linserve.solvers.qr import norms, triangular

# For `damped_cholesky`. The rows with weight in a step may not determine every coordinate.
DAMPING = 1e-12
# A dense array, or a sparse one when there are many levels.
WhitenedRows = Any


class Whitening(Struct, frozen=True):
    """Z = [1, (dense - centre) @ rotation, sparse * level_scale], and the scores are `offset + Z @ theta`.

    Z has no column of ones when the intercept is fixed. `basis @ theta` is the intercept less `offset`, then the
    weights, for X as a batch holds it. `spread` is a typical distance between targets, which outliers do not move.
    """

    has_intercept: bool
    centre: Vector
    rotation: Matrix
    level_scale: Vector
    basis: Matrix
    offset: float
    spread: float

    @staticmethod
    def of(sample: Batch, R: Matrix, centre: Vector, fixed_intercept: float | None) -> "Whitening":
        """The coordinates for rows whose mean products of X - centre are `R.T @ R`. `sample` holds some of them."""
        X, first = sample.X, int(fixed_intercept is None)
        numeric, levels = X.places()
        factor = triangular(R[:, numeric])
        # With a positive diagonal the factor is unique, so the coordinates do not depend on units or row order.
        rotation: Any = np.linalg.inv(factor * np.sign(factor.diagonal())[:, None])
        level_scale = 1 / norms(R[:, levels])
        basis, split = np.zeros((1 + X.width, first + X.width)), first + len(numeric)
        basis[0, :first], basis[0, first:split] = 1.0, -centre[numeric] @ rotation
        basis[1 + numeric, first:split] = rotation
        basis[1 + levels, split + np.arange(len(levels))] = level_scale
        offset = float(np.sort(sample.y)[len(sample.y) // 2]) if fixed_intercept is None else fixed_intercept
        distances = np.abs(sample.y - offset)
        spread = float(np.median(distances[distances > 0])) if distances.any() else abs(offset) or 1.0
        return Whitening(bool(first), centre[numeric], rotation, level_scale, basis, offset, spread)

    @property
    def width(self) -> int:
        return len(self.basis.T)

    def rows(self, batch: Batch) -> WhitenedRows:
        first = int(self.has_intercept)
        dense = np.empty((len(batch.y), first + len(self.centre)))
        dense[:, :first] = 1.0
        np.matmul(batch.X.dense - self.centre, self.rotation, out=dense[:, first:])
        if batch.X.sparse is None:
            return dense
        return scipy.sparse.hstack([scipy.sparse.csr_array(dense), batch.X.sparse * self.level_scale], format="csr")

    def line(self, theta: Vector) -> "Hyperplane":
        coefficients = self.basis @ theta
        return Hyperplane(self.offset, float(coefficients[0]), coefficients[1:])

    def theta(self, intercept: float, weights: Vector) -> Vector:
        """The coordinates of the scores `intercept + X @ weights`."""
        free = slice(0 if self.has_intercept else 1, None)
        return np.asarray(np.linalg.solve(self.basis[free], np.append(intercept - self.offset, weights)[free]))


class Hyperplane(Struct, frozen=True):
    """Scores are `offset + intercept + X @ weights`. The offset comes off the target first, which loses no digits."""

    offset: float
    intercept: float
    weights: Vector

    def residuals(self, batch: Batch) -> Vector:
        residuals: Vector = (batch.y - self.offset) - (batch.X.dot(self.weights) + self.intercept)
        return residuals


def gram(Z: WhitenedRows, weights: Vector) -> Matrix:
    """Z.T @ diag(weights) @ Z, for weights that are not negative."""
    scaled = Z * np.sqrt(weights)[:, None]
    product: Matrix = np.dot(scaled.T, scaled) if isinstance(Z, np.ndarray) else (scaled.T @ scaled).toarray()
    return product
