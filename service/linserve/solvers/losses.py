"""Scores and sums of losses over batches, with `classes` and outputs as in `terms.losses`."""

from functools import partial

import numpy as np
import scipy

from linserve.solvers.design import Batch, Batches, Design
from linserve.solvers.objective import Scaling
from linserve.solvers.passes import scaled_gradient, total, with_intercept
from linserve.terms.inputs import Matrix, Vector
from linserve.terms.losses import loss_and_slope, probabilities


def outputs_of(classes: int | None) -> int:
    return 1 if classes in (None, 2) else classes


def scores_of(X: Design, intercept: Vector, weights: Matrix) -> Matrix:
    # Column-major, because reducing over a few classes is many times faster along whole columns.
    scores = np.asfortranarray(X.dot(weights))
    scores += intercept
    return scores


def per_class(scores: Matrix) -> Matrix:
    """Scores with a column for every class."""
    return np.array([np.zeros(len(scores)), scores[:, 0]]).T if scores.shape[1] == 1 else scores


def expected(scores: Matrix, classes: int | None) -> Matrix:
    """The fitted value of `observed`. A loss's slope is the one less the other."""
    if classes is None:
        return scores
    return scipy.special.expit(scores) if classes == 2 else probabilities(scores)


def observed(y: Vector, classes: int | None) -> Matrix:
    return y[:, None] if classes in (None, 2) else np.eye(classes)[y.astype(np.intp)]


def shrunk(values: Matrix, by: Matrix) -> Matrix:
    """Each value moved toward zero, but not past it: the proximal step of an L1 term."""
    return values - np.minimum(np.maximum(values, -by), by)


def least_slope(weights: Matrix, slope: Matrix, l1: Matrix) -> Matrix:
    """The smallest subgradient of a function with this slope plus an L1 term. It is zero at the minimum."""
    return np.where(weights == 0, shrunk(slope, l1), slope + l1 * np.sign(weights))


def loss_sums(scores: Matrix, classes: int | None, batch: Batch) -> tuple[float, float, Matrix]:
    """The batch's total weight, loss, and gradient in the intercept and weights."""
    loss, slope = loss_and_slope(scores, batch.y, classes)
    if batch.weights is None:
        return len(loss), loss.sum(), with_intercept(batch.X, slope)
    return batch.weights.sum(), float(batch.weights @ loss), with_intercept(batch.X, slope * batch.weights[:, None])


def _line_sums(intercept: Vector, weights: Matrix, classes: int | None, batch: Batch) -> tuple[float, float, Matrix]:
    return loss_sums(scores_of(batch.X, intercept, weights), classes, batch)


def cost_and_gradient(batches: Batches, scaling: Scaling, classes: int | None, theta: Matrix) -> tuple[float, Matrix]:
    """The weighted mean loss and its gradient in theta, from one pass."""
    weight, loss, gradient = total(batches, partial(_line_sums, *scaling.unscale(theta), classes))
    return float(loss / weight), scaled_gradient(scaling, gradient / weight)


def class_weights(classes: int, batch: Batch) -> tuple[int, Vector]:
    """The batch's count of rows, and each class's total weight."""
    return len(batch.y), np.bincount(batch.y.astype(np.intp), batch.weights, classes).astype(np.float64)
