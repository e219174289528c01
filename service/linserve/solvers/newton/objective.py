"""One logistic objective, in the coordinates that Newton's method works in.

Those are `beta`, the weights on columns as a batch holds them. The user's scaling only sets how hard each weight is
penalised, so it cannot harm the accuracy of a fit.
"""

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import cost_and_gradient, loss_sums, outputs_of, scores_of
from linserve.solvers.newton.hessian import Chances, Curvature, Mask, Streamed, held, pair_sums
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import Indices, rescaled, scaled_gradient, total, weights_of
from linserve.terms.inputs import Matrix, Vector
from linserve.terms.losses import probabilities

# The most coefficients whose Hessian is held as a matrix. Unpenalised fits need it for their standard errors.
MAX_HELD = 1_200
MAX_HELD_UNPENALISED = 5_001
# Under this many multiplications, a new Hessian costs less than the extra steps that an old one needs.
SMALL = 2e6


class Point(NamedTuple):
    beta: Matrix
    cost: float
    gradient: Matrix
    curvature: Curvature | None


class Problem(Struct, frozen=True, dict=True):
    """`rows` is the count of rows, which only steers how the work is done."""

    batches: Batches
    scaling: Scaling
    classes: int
    penalty: Penalty
    rows: int

    @cached_property
    def shape(self) -> tuple[int, int]:
        return 1 + len(self.scaling.scale), outputs_of(self.classes)

    @property
    def has_intercept(self) -> bool:
        return self.scaling.fixed_intercept is None

    @property
    def is_small(self) -> bool:
        return self.rows * (self.shape[0] * self.shape[1]) ** 2 < SMALL

    @cached_property
    def frame(self) -> Scaling:
        """The scaling under which beta is a theta."""
        centre = np.zeros(len(self.scaling.centre)) if self.has_intercept else self.scaling.centre
        return Scaling(centre, np.ones(len(centre)), self.scaling.fixed_intercept)

    @cached_property
    def free(self) -> Mask:
        """The entries of beta that move. Adding the same to every class changes nothing, so some stay put."""
        free = np.ones(self.shape, dtype=bool)
        free[0] = self.has_intercept
        if self.classes > 2:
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
        reach[1:] = np.abs(np.vstack(list(self.batches.map(_bounds))) - self.frame.centre).max(axis=0)[:, None]
        return reach

    def _for_each_output(self, strengths: Vector) -> Matrix:
        spread = np.zeros(self.shape)
        spread[1:] = strengths[:, None]
        return spread

    def theta(self, beta: Matrix) -> Matrix:
        theta = rescaled(beta, self.frame, self.scaling)
        if self.classes > 2 and self.penalty.alpha:
            theta[0] -= theta[0].mean()
        return theta

    def null_beta(self, class_weights: Vector) -> Matrix:
        """The best fit that uses no terms."""
        beta = np.zeros(self.shape)
        if self.has_intercept:
            beta[0] = np.log(class_weights / class_weights[0])[-self.shape[1] :]
        return beta

    def objective(self, point: Point) -> float:
        if not self.penalty.alpha:
            return point.cost
        return point.cost + self.penalty.of(point.beta[1:] * self.scaling.scale[:, None])

    def holds(self, columns: Indices) -> bool:
        return (1 + len(columns)) * self.shape[1] <= (MAX_HELD if self.penalty.alpha else MAX_HELD_UNPENALISED)

    def at(self, beta: Matrix, columns: Indices | None = None) -> Point:
        """The cost and gradient and, in the same pass where that can be done, the Hessian over `columns`."""
        line = self.frame.unscale(beta)
        if columns is None or not self.holds(columns):
            curvature = None if columns is None else self.curvature(partial(_chances, *line), columns)
            return Point(beta, *cost_and_gradient(self.batches, self.frame, self.classes, beta), curvature)
        weight, loss, gradient, sums = total(self.batches, partial(_newton_sums, *line, self.classes, columns))
        curvature = held(sums / weight, self.classes, self.frame.centre, columns)
        return Point(beta, float(loss / weight), scaled_gradient(self.frame, gradient / weight), curvature)

    def curvature_at(self, beta: Matrix, columns: Indices) -> Curvature:
        return self.curvature(partial(_chances, *self.frame.unscale(beta)), columns)

    def curvature(self, chances: Chances, columns: Indices) -> Curvature:
        """The Hessian, over `columns` at least, of a fit that gives each row these probabilities."""
        if not self.holds(columns):
            return Streamed(self.batches, self.frame.centre, self.classes, chances, intercept=self.has_intercept)
        weight, sums = total(self.batches, partial(_curvature_sums, chances, columns))
        return held(sums / weight, self.classes, self.frame.centre, columns)


def _bounds(batch: Batch) -> Matrix:
    return batch.X.bounds()


def _chances(intercept: Vector, weights: Matrix, batch: Batch) -> Matrix:
    return probabilities(scores_of(batch.X, intercept, weights))


def _curvature_sums(chances: Chances, columns: Indices, batch: Batch) -> tuple[float, Matrix]:
    return weights_of(batch).sum(), pair_sums(batch.X, columns, chances(batch), batch.weights)


def _newton_sums(intercept: Vector, weights: Matrix, classes: int, columns: Indices, batch: Batch) -> tuple[Any, ...]:
    scores = scores_of(batch.X, intercept, weights)
    return *loss_sums(scores, classes, batch), pair_sums(batch.X, columns, probabilities(scores), batch.weights)
