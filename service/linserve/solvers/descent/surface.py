"""The objective as descent sees it: its value, gradient and Lipschitz constant, and the distance to its minimum."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.families import Family
from linserve.solvers.cholesky import LEAST_DAMPING, damped_cholesky
from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import cost_and_gradient, scores_of, target_sums
from linserve.solvers.objective import Penalty, Scaling, least_subgradient, rescaled, scaled_gradient, soft_threshold
from linserve.solvers.passes import column_moments, pieces, squared, total, weights_of, with_intercept

# Up to this size, forming a matrix to find its eigenvalues is quicker than Lanczos iteration.
FEW_TERMS = 100


class CentralMoments(NamedTuple):
    """Second moments. `matrix` is the weighted mean of z z' for z = [1, terms - centre, y - its centre].

    The centres are the means. With a fixed intercept they are the scaling's own, and that intercept.
    """

    centre: Vector
    matrix: Matrix


class Coordinates:
    """One scaling of the terms, with what the user's penalty comes to on each of its weights."""

    def __init__(self, scaling: Scaling, users: Scaling, penalty: Penalty) -> None:
        self.scaling = scaling
        ratio = np.append(0.0, users.scale / scaling.scale)[:, None]
        self.l1, self.l2 = penalty.l1 * ratio, penalty.l2 * np.square(ratio)

    def penalty(self, theta: Matrix) -> float:
        return float(np.vdot(np.abs(theta), self.l1 + self.l2 / 2 * np.abs(theta)))

    def step(self, theta: Matrix, gradient: Matrix, rate: float) -> Matrix:
        """Down the slope of the cost and the L2 term, and then toward zero for the L1 term."""
        return soft_threshold(theta - rate * (gradient + self.l2 * theta), rate * self.l1)


class Surface:
    """The objective. Its points and gradients are in `standard` coordinates: terms are centred and equally steep.

    `moments` are None if they would be too large.
    """

    def __init__(
        self, batches: Batches, scaling: Scaling, family: Family, penalty: Penalty, moments: CentralMoments | None
    ) -> None:
        self.batches, self.family = batches, family
        self.shape = 1 + len(scaling.scale), family.outputs
        assert family.max_curvature is not None
        self._max_curvature = family.max_curvature
        self.rows, weight, _, observed = total(batches, partial(target_sums, family))
        self.mean_weight = weight / self.rows
        self._level = observed[0] / weight if scaling.fixed_intercept is None else scaling.fixed_intercept
        self._moments: Matrix | None = None
        self._lipschitz: dict[Coordinates, float] = {}
        if moments is None:
            centre, variance = column_moments(batches, scaling)
        else:
            centre, variance = moments.centre, moments.matrix.diagonal()[1:-1]
        spread = np.sqrt(variance + penalty.l2 / self._max_curvature * np.square(scaling.scale))
        standard = Scaling(centre, np.where(spread > 0, spread, 1.0), scaling.fixed_intercept)
        if moments is not None:
            sizes = np.concatenate([[1.0], standard.scale, [1.0]])
            self._moments = moments.matrix / sizes / sizes[:, None]
        self.standard = Coordinates(standard, scaling, penalty)
        self.users = self.standard if _are_equal(scaling, standard) else Coordinates(scaling, scaling, penalty)
        self.origin = np.zeros(self.shape)
        if family.is_quadratic and scaling.fixed_intercept is None:
            self.origin[0] = self._level
        self.null_cost = self.at(self.origin)[0]

    @property
    def needs_rows(self) -> bool:
        return self._moments is None or not self.family.is_quadratic

    def at(self, point: Matrix) -> tuple[float, Matrix]:
        """The cost and its gradient."""
        if self._moments is None or not self.family.is_quadratic:
            return cost_and_gradient(self.batches, self.standard.scaling, self.family, point)
        residual = np.append(point - self.origin, -1.0)
        product = self._moments @ residual
        if self.standard.scaling.fixed_intercept is not None:
            product[0] = 0.0
        return max(float(residual @ product) / 2, 0.0), product[:-1, None]

    def to_standard(self, theta: Matrix) -> Matrix:
        return rescaled(theta, self.users.scaling, self.standard.scaling)

    def to_users(self, point: Matrix) -> Matrix:
        return rescaled(point, self.standard.scaling, self.users.scaling)

    def users_gradient(self, gradient: Matrix) -> Matrix:
        return scaled_gradient(self._users_terms, gradient)

    @cached_property
    def _users_terms(self) -> Scaling:
        """The user's terms as a scaling of the standard ones."""
        users, standard = self.users.scaling, self.standard.scaling
        centre = (users.centre - standard.centre) / standard.scale
        return Scaling(centre, users.scale / standard.scale, users.fixed_intercept)

    def distance(self, point: Matrix, gradient: Matrix) -> float:
        """How far the optimality conditions are from holding, free of units and of correlation between terms.

        For least squares it is the root mean square error of the fitted values, over the target's standard deviation.
        """
        slope = gradient + self.standard.l2 * point
        if self.users.l1[-1, 0]:
            slope = least_subgradient(point, slope, self.standard.l1)
        if self._whitener is not None:
            slope = self._whitener @ slope
        size = 1.0 if not self.family.is_quadratic else (2 * self.null_cost) ** 0.5 + 1e-7 * abs(self._level) or 1.0
        return float(np.vdot(slope, slope) ** 0.5 / size)

    @property
    def can_decorrelate(self) -> bool:
        return self._moments is not None and not self.users.l1[-1, 0]

    def decorrelated_step(self, point: Matrix, gradient: Matrix) -> Matrix:
        """A step of rate 1 in coordinates where the bound on the Hessian is the identity."""
        assert self._whitener is not None
        step: Matrix = self._whitener.T @ (self._whitener @ (gradient + self.standard.l2 * point))
        return point - step

    @cached_property
    def _whitener(self) -> Matrix | None:
        if self._moments is None:
            return None
        bound = self._max_curvature * self._moments[:-1, :-1] + np.diag(self.standard.l2[:, 0])
        if self.standard.scaling.fixed_intercept is not None:
            bound[0, 1:] = bound[1:, 0] = 0.0
        # Under L1, dependent terms are in order, and the penalty tells them apart.
        return damped_cholesky(bound, 1e-9 if self.users.l1.any() else LEAST_DAMPING).inverse()

    @property
    def condition_number(self) -> float:
        """The Hessian's condition number in standard coordinates, or infinity unless the Hessian is a known matrix."""
        if self.needs_rows or (whitener := self._whitener) is None:
            return np.inf
        inverse = _greatest_eigenvalue(lambda vectors: whitener.T @ (whitener @ vectors), len(whitener))
        return self.lipschitz(self.standard) * inverse

    def lipschitz(self, coordinates: Coordinates) -> float:
        """The greatest eigenvalue that the Hessian of the cost and the L2 term can have."""
        if coordinates not in self._lipschitz:
            self._lipschitz[coordinates] = self._greatest_curvature(coordinates)
        return self._lipschitz[coordinates]

    def _greatest_curvature(self, coordinates: Coordinates) -> float:
        def product(vectors: Matrix) -> Matrix:
            direction = vectors.reshape(self.shape[0], -1).copy()
            if coordinates.scaling.fixed_intercept is not None:
                direction[0] = 0.0
            if coordinates is self.standard:
                curved = self._moments_times(direction)
            else:
                curved = self.users_gradient(self._moments_times(self.to_standard(direction)))
            products: Matrix = self._max_curvature * curved + coordinates.l2 * direction
            return products

        return _greatest_eigenvalue(product, self.shape[0]) or 1.0

    def _moments_times(self, direction: Matrix) -> Matrix:
        scaling = self.standard.scaling
        if self._moments is None:
            line = Scaling(scaling.centre, scaling.scale).unscale(direction)
            (sums,) = total(self.batches, partial(_moment_product, *line))
            return scaled_gradient(scaling, sums / (self.rows * self.mean_weight))
        product = self._moments[:-1, :-1] @ direction
        product[0] *= scaling.fixed_intercept is None
        return product

    def safe_rate(self, coordinates: Coordinates, batch_size: int) -> float:
        """A rate at which steps on batches of this size are stable."""
        lipschitz = self.lipschitz(coordinates)
        if batch_size >= self.rows:
            return 1 / lipschitz
        alone = self._max_curvature * self._longest_rows[coordinates] + coordinates.l2.max()
        return float(1 / (lipschitz + max(alone - lipschitz, 0) / batch_size))

    @cached_property
    def _longest_rows(self) -> dict[Coordinates, float]:
        """The greatest relative weight times squared length among the rows, in each set of coordinates."""
        distinct = list(dict.fromkeys((self.users, self.standard)))
        longest = self.batches.map(partial(_longest_rows, [each.scaling for each in distinct]))
        return dict(zip(distinct, np.max(list(longest), axis=0) / self.mean_weight, strict=True))


def _are_equal(first: Scaling, second: Scaling) -> bool:
    """Apart from rounding."""
    return bool((np.abs([first.centre - second.centre, first.scale - second.scale]) <= 1e-13 * second.scale).all())


def _greatest_eigenvalue(product: Callable[[Matrix], Matrix], size: int) -> float:
    """Of the symmetric matrix that `product` multiplies by."""
    if size <= FEW_TERMS:
        return float(np.linalg.eigvalsh(product(np.eye(size)))[-1])
    start = np.random.default_rng(0).normal(size=size)
    operator = scipy.sparse.linalg.LinearOperator((size, size), product, dtype=float)
    return float(scipy.sparse.linalg.eigsh(operator, 1, which="LA", v0=start, tol=1e-4, return_eigenvectors=False)[0])


def _moment_product(intercept: Vector, weights: Matrix, batch: Batch) -> tuple[Matrix]:
    return (with_intercept(batch.X, scores_of(batch.X, intercept, weights) * weights_of(batch)[:, None]),)


def _longest_rows(scalings: Sequence[Scaling], batch: Batch) -> Vector:
    """The greatest weight times squared length among the rows, under each scaling."""
    inverses, centres = np.array([(scaling.scale**-2.0, scaling.centre) for scaling in scalings]).swapaxes(0, 1)
    lengths = np.empty((len(scalings), len(batch.y)))
    for rows, X in pieces(batch.X):
        squares = squared(X)
        for own, inverse, centre in zip(lengths, inverses, centres, strict=True):
            own[rows] = squares.dot(inverse) - X.dot(2 * centre * inverse)
    lengths += np.vecdot(np.square(centres), inverses)[:, None] + (scalings[0].fixed_intercept is None)
    longest: Vector = (lengths * weights_of(batch)).max(axis=1)
    return longest
