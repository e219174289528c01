"""One penalised objective, in the coordinates that Newton's method works in.

Those are `beta`, the weights on columns as a batch holds them. The user's scaling only sets how hard each weight is
penalised, so it cannot harm the accuracy of a fit.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.caching import cached_property
from linserve.families import Family
from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import batch_scores, constant_scores, cost_and_gradient, loss_sums, target_sums
from linserve.solvers.newton.hessian import CurvatureOf, Hessian, StreamedHessian, dense_hessian, hessian_sums
from linserve.solvers.objective import Penalty, Scaling, rescaled, scaled_gradient
from linserve.solvers.passes import total, weights_of

# The most coefficients whose Hessian is held as a matrix. Unpenalised fits need it for their standard errors.
MAX_HELD = 1_200
MAX_HELD_UNPENALISED = 5_001
# Under this many multiplications, a new Hessian costs less than the extra steps that an old one needs.
SMALL = 2e6


class Point(NamedTuple):
    """An iterate, with the cost and its derivatives there."""

    beta: Matrix
    cost: float
    gradient: Matrix
    hessian: Hessian | None


class Objective(Struct, frozen=True, dict=True):
    """The cost of some batches plus a penalty. `rows` is their count of rows, which only steers the work.

    `mean` is the target's, when there is one output.
    """

    batches: Batches
    scaling: Scaling
    family: Family
    penalty: Penalty
    rows: int
    mean: float = 1.0

    @cached_property
    def unit(self) -> float:
        """The size against which the Newton decrement is measured, so that the target's units do not matter."""
        if self.family.max_curvature is not None:
            return 1.0
        mean = np.array([self.mean])
        return math.sqrt(self.family.curvature(self.family.start(mean)[None], mean).item())

    @cached_property
    def shape(self) -> tuple[int, int]:
        return 1 + len(self.scaling.scale), self.family.outputs

    @property
    def has_intercept(self) -> bool:
        return self.scaling.fixed_intercept is None

    @cached_property
    def is_small(self) -> bool:
        return self.rows * (self.shape[0] * self.shape[1]) ** 2 < SMALL

    @cached_property
    def unscaled(self) -> Scaling:
        """The scaling under which beta is a theta."""
        centre = np.zeros(len(self.scaling.centre)) if self.has_intercept else self.scaling.centre
        return Scaling(centre, np.ones(len(centre)), self.scaling.fixed_intercept)

    @cached_property
    def columns(self) -> Indices:
        return np.arange(self.shape[0] - 1)

    @cached_property
    def free(self) -> Mask:
        """The entries of beta that move. Adding the same to every class changes nothing, so some stay put."""
        free = np.ones(self.shape, dtype=bool)
        free[0] = self.has_intercept
        if self.shape[1] > 1:
            free[: 1 if self.penalty.alpha else None, 0] = False
        return free

    @cached_property
    def l1(self) -> Matrix:
        return self._for_each_output(self.penalty.l1 * self.scaling.scale)

    @cached_property
    def l2(self) -> Matrix:
        return self._for_each_output(self.penalty.l2 * np.square(self.scaling.scale))

    @cached_property
    def reach(self) -> Matrix:
        """The most that a unit change in each entry of beta moves a row's score."""
        reach = np.ones(self.shape)
        reach[1:] = np.abs(np.vstack(list(self.batches.map(_bounds))) - self.unscaled.centre).max(axis=0)[:, None]
        return reach

    def _for_each_output(self, strengths: Vector) -> Matrix:
        spread = np.zeros(self.shape)
        spread[1:] = strengths[:, None]
        return spread

    def theta(self, beta: Matrix) -> Matrix:
        theta = rescaled(beta, self.unscaled, self.scaling)
        if self.shape[1] > 1 and self.penalty.alpha:
            theta[0] -= theta[0].mean()
        return theta

    def null_beta(self, constant: Vector) -> Matrix:
        """The best fit that uses no terms, given its `constant_scores`."""
        beta = np.zeros(self.shape)
        if self.has_intercept:
            beta[0] = constant
        return beta

    def value(self, point: Point) -> float:
        if not self.penalty.alpha:
            return point.cost
        return point.cost + self.penalty.of(point.beta[1:] * self.scaling.scale[:, None])

    def holds(self, columns: Indices) -> bool:
        return (1 + len(columns)) * self.shape[1] <= (MAX_HELD if self.penalty.alpha else MAX_HELD_UNPENALISED)

    def at(self, beta: Matrix, columns: Indices | None = None) -> Point:
        """The cost and gradient and, in the same pass where that can be done, the Hessian over `columns`."""
        if columns is None or not self.holds(columns):
            hessian = None if columns is None else self.hessian_at(beta, columns)
            return Point(beta, *cost_and_gradient(self.batches, self.unscaled, self.family, beta), hessian)
        # With a fitted intercept, `unscaled` changes nothing.
        intercept, weights = (beta[0], beta[1:]) if self.has_intercept else self.unscaled.unscale(beta)
        sums_of = partial(_newton_sums, intercept, weights, self.family, columns)
        weight, loss, gradient, sums = total(self.batches, sums_of)
        hessian = dense_hessian(sums / weight, self.shape[1], self.unscaled.centre, columns)
        gradient = gradient / weight if self.has_intercept else scaled_gradient(self.unscaled, gradient / weight)
        return Point(beta, float(loss / weight), gradient, hessian)

    def hessian_at(self, beta: Matrix, columns: Indices) -> Hessian:
        return self.hessian(partial(curvature_at, *self.unscaled.unscale(beta), self.family), columns)

    def information_at(self, beta: Matrix) -> Hessian:
        """The expected Hessian, over every column."""
        curvature_of = partial(_information_at, *self.unscaled.unscale(beta), self.family)
        return self.hessian(curvature_of, np.arange(len(beta) - 1))

    def hessian(self, curvature_of: CurvatureOf, columns: Indices) -> Hessian:
        """The Hessian, over `columns` at least, of a fit whose rows have this curvature."""
        centre, outputs = self.unscaled.centre, self.shape[1]
        if not self.holds(columns):
            return StreamedHessian(self.batches, centre, outputs, curvature_of, intercept=self.has_intercept)
        weight, sums = total(self.batches, partial(_hessian_sums, curvature_of, columns))
        return dense_hessian(sums / weight, outputs, centre, columns)


@np.errstate(all="ignore")
def make_objective(
    batches: Batches, scaling: Scaling, family: Family, penalty: Penalty
) -> tuple[Objective, Vector, float]:
    """The objective, the scores of its best fit with no terms, and the rows' total weight."""
    rows, weight, exposure, observed = total(batches, partial(target_sums, family))
    objective = Objective(batches, scaling, family, penalty, rows, observed[0] / weight)
    return objective, constant_scores(family, exposure, observed), weight


def _bounds(batch: Batch) -> Matrix:
    return batch.X.bounds()


def curvature_at(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> Matrix:
    return family.curvature(batch_scores(batch, intercept, weights), batch.y)


def _information_at(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> Matrix:
    return family.information(batch_scores(batch, intercept, weights), batch.y)


def _hessian_sums(curvature_of: CurvatureOf, columns: Indices, batch: Batch) -> tuple[float, Matrix]:
    return weights_of(batch).sum(), hessian_sums(batch.X, columns, curvature_of(batch), batch.weights)


def _newton_sums(intercept: Vector, weights: Matrix, family: Family, columns: Indices, batch: Batch) -> tuple[Any, ...]:
    scores = batch_scores(batch, intercept, weights)
    curvature = family.curvature(scores, batch.y)
    return *loss_sums(scores, family, batch), hessian_sums(batch.X, columns, curvature, batch.weights)
