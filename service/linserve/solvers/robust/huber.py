"""Huber's M-estimate by iteratively reweighted least squares, as rlm in R's MASS computes it.

Each step estimates the scale again, from the median absolute residual. Weights count rows, as with wt.method="case".
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from linserve.arrays import Matrix, Vector
from linserve.solvers.design import Batch, Batches
from linserve.solvers.passes import pieces, total, weights_of
from linserve.solvers.robust.median import median_absolute_residual
from linserve.solvers.robust.whitening import Hyperplane, Whitening, damped_cholesky, gram

# A residual counts in full up to this many scales, which is 95% efficient for normal errors.
TUNING = 1.345
# The median absolute value of a standard normal, to the digits that rlm uses.
NORMAL_MEDIAN = 0.6745
MOST_STEPS = 200
# The change in the scores, in scales, at which to stop; and the most that still counts as converged at the last step.
TOLERANCE, LOOSE_TOLERANCE = 1e-9, 1e-4
# The scale tends to 0 when most rows lie on one plane. It stops at this share of the target's spread.
LEAST_SCALE = 1e-10


class HuberFit(NamedTuple):
    """A Huber fit. `covariance` is that of `theta`, and None if too few rows are left to estimate it."""

    theta: Vector
    scale: float
    covariance: Matrix | None
    converged: bool


def fit_huber(
    batches: Batches, whitening: Whitening, rows: int, weight: float, progress: Callable[[int], None]
) -> HuberFit:
    """`weight` is the sum of the weights of the `rows`."""
    products, gradient = total(
        batches, partial(_step_sums, whitening, whitening.line(np.zeros(whitening.width)), np.inf)
    )
    least_squares = damped_cholesky(products)
    theta = scipy.linalg.cho_solve(least_squares, gradient)
    for steps in range(1, MOST_STEPS + 1):
        line = whitening.line(theta)
        scale = median_absolute_residual(batches, line, rows, weight) / NORMAL_MEDIAN
        scale = max(scale, LEAST_SCALE * whitening.spread)
        hessian, gradient = total(batches, partial(_step_sums, whitening, line, TUNING * scale))
        step = scipy.linalg.cho_solve(damped_cholesky(hessian), gradient, check_finite=False)
        theta = theta + step
        change = float(step @ products @ step / weight) ** 0.5
        progress(steps)
        if not change > max(TOLERANCE * scale, 1e-14 * whitening.spread):
            break
    inside, squares = total(batches, partial(_influence_sums, whitening.line(theta), TUNING * scale))
    covariance = None
    if rows > whitening.width and inside:
        variance = _variance(inside / weight, squares, rows, whitening.width)
        covariance = variance * scipy.linalg.cho_solve(least_squares, np.eye(whitening.width))
    return HuberFit(theta, scale, covariance, change <= LOOSE_TOLERANCE * max(scale, 1e-3 * whitening.spread))


def _step_sums(whitening: Whitening, line: Hyperplane, cutoff: float, batch: Batch) -> tuple[Matrix, Vector]:
    """The normal equations of the next weighted least-squares step."""
    hessian, gradient = np.zeros((whitening.width,) * 2), np.zeros(whitening.width)
    for rows, _ in pieces(batch.X):
        piece = batch.take(rows)
        Z, residuals = whitening.rows(piece), line.residuals(piece)
        weights = weights_of(piece) / np.maximum(np.abs(residuals) / cutoff, 1.0)
        hessian += gram(Z, weights)
        gradient += Z.T @ (weights * residuals)
    return hessian, gradient


def _influence_sums(line: Hyperplane, cutoff: float, batch: Batch) -> tuple[float, float]:
    """The weight of the rows within the cutoff, and the sum of squares of the residuals when clipped to it."""
    sizes, weights = np.abs(line.residuals(batch)), weights_of(batch)
    return float(weights @ (sizes <= cutoff)), float(weights @ np.square(np.minimum(sizes, cutoff)))


def _variance(share_inside: float, squares: float, rows: int, parameters: int) -> float:
    """What multiplies the inverse of X'WX, with Huber's correction for a small sample."""
    correction = 1 + parameters * (1 - share_inside) / ((rows - 1) * share_inside)
    return squares / (rows - parameters) * (correction / share_inside) ** 2
