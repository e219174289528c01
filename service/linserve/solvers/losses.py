"""Scores, and sums of a family's loss over batches."""

from functools import partial

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch, Batches, Design
from linserve.solvers.objective import Scaling, scaled_gradient
from linserve.solvers.passes import total, weights_of, with_intercept


def scores_of(X: Design, intercept: Vector, weights: Matrix) -> Matrix:
    # Column-major, because reducing over a few classes is many times faster along whole columns.
    scores = np.asfortranarray(X.dot(weights))
    scores += intercept
    return scores


def batch_scores(batch: Batch, intercept: Vector, weights: Matrix) -> Matrix:
    """A fit's scores, which include the offset. Those of a direction do not, and come from `scores_of`."""
    scores = scores_of(batch.X, intercept, weights)
    if batch.offset is not None:
        scores += batch.offset[:, None]
    return scores


def loss_sums(scores: Matrix, family: Family, batch: Batch) -> tuple[float, float, Matrix]:
    """The batch's total weight, loss, and gradient in the intercept and weights."""
    loss, gradient = family.loss_and_gradient(scores, batch.y)
    if batch.weights is None:
        return len(loss), np.add.reduce(loss), with_intercept(batch.X, gradient)
    return batch.weights.sum(), float(batch.weights @ loss), with_intercept(batch.X, gradient * batch.weights[:, None])


def _line_sums(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> tuple[float, float, Matrix]:
    return loss_sums(batch_scores(batch, intercept, weights), family, batch)


def cost_and_gradient(batches: Batches, scaling: Scaling, family: Family, theta: Matrix) -> tuple[float, Matrix]:
    """The weighted mean loss and its gradient in theta, from one pass."""
    weight, loss, gradient = total(batches, partial(_line_sums, *scaling.unscale(theta), family))
    return float(loss / weight), scaled_gradient(scaling, gradient / weight)


def target_sums(family: Family, batch: Batch) -> tuple[int, float, float, Vector]:
    """The batch's count of rows, its total weight, and the weighted sums of its exposure and of what is observed."""
    weights = weights_of(batch)
    weight = weights.sum()
    exposure = weight if batch.offset is None else np.dot(weights, np.exp(batch.offset))
    return len(weights), weight, exposure, np.dot(weights, family.observed(batch.y))


@np.errstate(all="ignore")
def constant_scores(family: Family, exposure: float, observed: Vector) -> Vector:
    """The scores of the overall rate, from `target_sums`. They are not finite if a class is absent or every count is 0.

    Without an offset this is the best fit with no terms, and with one it is close to that.
    """
    return family.start(observed / exposure)
