"""The Hessian of the mean loss: held as a matrix when it is small enough, and else applied by passes over the rows.

With one output it is sum(w h z z'), for z = [1, x - centre] and h the family's curvature. With several, it is a sum
over pairs k < l of (e_k - e_l)(e_k - e_l)' (x) sum(w p_k p_l z z'), a form that has no cancellation. Its rows follow
`theta.ravel()`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import combinations
from typing import NamedTuple, Protocol

import numpy as np

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.solvers.cholesky import Cholesky, damped_cholesky
from linserve.solvers.design import Batch, Batches, Design
from linserve.solvers.losses import scores_of
from linserve.solvers.objective import Scaling, scaled_gradient
from linserve.solvers.passes import only_columns, pieces, squared, total, weights_of, with_intercept

# A batch's rows as `Family.curvature` gives them.
CurvatureOf = Callable[[Batch], Matrix]

MAX_CONJUGATE_STEPS = 250
# This share of the diagonal keeps conjugate gradients finite on a singular Hessian.
CONJUGATE_DAMPING = 1e-12


class Hessian(Protocol):
    """The Hessian H over some terms. Vectors have an entry for each output of the intercept and of those terms."""

    @property
    def columns(self) -> Indices: ...

    @property
    def diagonal(self) -> Vector: ...

    def times(self, vector: Vector) -> Vector: ...

    def solve(self, ridge: Vector, active: Mask, right: Vector, accuracy: float) -> Vector:
        """The x, zero outside `active`, for which (H + diag(ridge)) x equals `right` on `active`."""


class _Factored(NamedTuple):
    ridge: Vector
    active: Mask
    factor: Cholesky


@dataclass
class DenseHessian:
    """A Hessian that is held as a matrix."""

    matrix: Matrix
    columns: Indices
    _factored: _Factored | None = field(default=None, repr=False)

    @property
    def diagonal(self) -> Vector:
        return self.matrix.diagonal()

    def times(self, vector: Vector) -> Vector:
        return self.matrix @ vector

    def solve(self, ridge: Vector, active: Mask, right: Vector, accuracy: float) -> Vector:
        solution = np.zeros(len(right))
        solution[active] = self._factor(ridge, active).solve(right[active])
        return solution

    def inverse_root(self, active: Mask) -> Matrix:
        """The R for which R @ R.T is the inverse of the `active` rows and columns."""
        return self._factor(np.zeros(len(active)), active).inverse().T

    def _factor(self, ridge: Vector, active: Mask) -> Cholesky:
        last = self._factored
        if last is None or (last.active != active).any() or (np.abs(ridge - last.ridge) > self._slack * ridge).any():
            matrix = self.matrix
            if np.count_nonzero(active) < len(active):
                matrix = matrix.compress(active, 0).compress(active, 1)
            last = self._factored = _Factored(ridge, active, damped_cholesky(matrix, ridge=ridge[active]))
        return last.factor

    @property
    def _slack(self) -> float:
        """The share by which the ridge may change before a new factor is needed.

        Folds differ slightly in their penalties, and a large factor is worth sharing between them.
        """
        return 0.1 if len(self.matrix) > 200 else 0.0


def hessian_sums(X: Design, columns: Indices, curvature: Matrix, weights: Vector | None) -> Matrix:
    """The sum of w h [1, x][1, x]' over these columns, for the one h or for each pair of outputs."""
    X = only_columns(X, columns)
    factors: list[tuple[Vector, ...]] = (
        list(combinations(curvature.T, 2)) if curvature.shape[1] > 1 else [(curvature[:, 0],)]
    )
    sums = np.zeros((len(factors), X.width + 1, X.width + 1))
    for rows, part in pieces(X):
        for pair, each in enumerate(factors):
            h = reduce(np.multiply, [factor[rows] for factor in (*each, weights) if factor is not None])
            edge, inner = sums[pair, 0], sums[pair, 1:, 1:]
            edge += with_intercept(part, h)
            inner += part.gram(h)
    sums[:, :, 0] = sums[:, 0]
    return sums


def dense_hessian(sums: Matrix, outputs: int, centre: Vector, columns: Indices) -> DenseHessian:
    """The Hessian for `hessian_sums` that have been divided by the total weight."""
    if np.count_nonzero(centre):
        sums[:, 1:] -= centre[columns, None] * sums[:, :1]
        sums[:, :, 1:] -= sums[:, :, :1] * centre[columns]
    if outputs == 1:
        return DenseHessian(sums[0], columns)
    size = sums.shape[1]
    matrix = np.zeros((size, outputs, size, outputs))
    for block, (first, second) in zip(sums, combinations(range(outputs), 2), strict=True):
        matrix[:, first, :, second] = matrix[:, second, :, first] = -block
        matrix[:, first, :, first] += block
        matrix[:, second, :, second] += block
    return DenseHessian(matrix.reshape(size * outputs, -1), columns)


class StreamedHessian:
    """A matrix-free Hessian. Every product is a pass over the rows, and systems are solved by conjugate gradients."""

    def __init__(
        self, batches: Batches, centre: Vector, outputs: int, curvature_of: CurvatureOf, *, intercept: bool
    ) -> None:
        self.columns = np.arange(len(centre))
        self._batches, self._curvature_of, self._outputs = batches, curvature_of, outputs
        self._frame = Scaling(centre, np.ones(len(centre)))
        self._weight, first, second = total(batches, partial(_diagonal_sums, curvature_of))
        mean = first[1:] / np.maximum(first[0], np.finfo(float).tiny)
        variance = np.maximum(second - mean * first[1:], 1e-12 * second)
        offset = mean - centre[:, None]
        about_centre = np.concatenate([first[:1], variance + np.square(offset) * first[0]])
        self.diagonal: Vector = about_centre.ravel() / self._weight
        # Centring takes out what each term shares with the intercept, which a plain diagonal would miss.
        self._offset = offset if intercept else np.zeros_like(offset)
        self._spread = (np.concatenate([first[:1], variance]) if intercept else about_centre).ravel() / self._weight

    def times(self, vector: Vector) -> Vector:
        direction = self._frame.unscale(vector.reshape(-1, self._outputs))
        (product,) = total(self._batches, partial(_product, self._curvature_of, *direction))
        return scaled_gradient(self._frame, product / self._weight).ravel()

    def solve(self, ridge: Vector, active: Mask, right: Vector, accuracy: float) -> Vector:
        spread = self._spread + ridge
        inverse = active / np.where(spread > 0, spread, 1.0)
        solution, residual = np.zeros(len(right)), right * active
        direction = self._precondition(residual, inverse)
        size = first = residual @ direction
        for _ in range(MAX_CONJUGATE_STEPS):
            if size <= accuracy**2 * first:
                break
            product = (self.times(direction) + (ridge + CONJUGATE_DAMPING * spread) * direction) * active
            length = size / (direction @ product)
            solution += length * direction
            residual -= length * product
            turned = self._precondition(residual, inverse)
            size, previous = residual @ turned, size
            direction = turned + size / previous * direction
        return solution

    def _precondition(self, residual: Vector, inverse: Vector) -> Vector:
        scale = inverse.reshape(-1, self._outputs)
        offset = self._offset * (scale[0] > 0)
        result = residual.reshape(scale.shape).copy()
        result[1:] -= offset * result[0]
        result *= scale
        result[0] -= (offset * result[1:]).sum(axis=0)
        return result.ravel()


def _diagonal_sums(curvature_of: CurvatureOf, batch: Batch) -> tuple[float, Matrix, Matrix]:
    h, weights = curvature_of(batch), weights_of(batch)
    if h.shape[1] > 1:
        h = h * np.maximum(1 - h, np.finfo(float).eps * (h < 1))
    h = h * weights[:, None]
    return weights.sum(), with_intercept(batch.X, h), squared(batch.X).transpose_dot(h)


def _product(curvature_of: CurvatureOf, intercept: Vector, weights: Matrix, batch: Batch) -> tuple[Matrix]:
    h, moves = curvature_of(batch), scores_of(batch.X, intercept, weights)
    if h.shape[1] > 1:
        moves -= (h * moves).sum(axis=1, keepdims=True)
    moves *= h if batch.weights is None else h * batch.weights[:, None]
    return (with_intercept(batch.X, moves),)
