"""Huber's M-estimate by iteratively reweighted least squares, as rlm in R's MASS computes it.

Each step estimates the scale again, from the median absolute residual. Weights count rows, as with wt.method="case".
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.solvers.cholesky import damped_cholesky
from linserve.solvers.design import Batch, Batches
from linserve.solvers.passes import pieces, total, weights_of, with_intercept
from linserve.solvers.robust.median import median_absolute_residual
from linserve.solvers.robust.whitening import DAMPING, Hyperplane, Whitening, gram

# A residual counts in full up to this many scales, which is 95% efficient for normal errors.
TUNING = 1.345
# The median absolute value of a standard normal, to the digits that rlm uses.
NORMAL_MEDIAN = 0.6745
MOST_STEPS = 200
# The change in the scores, in scales, at which to stop; and the most that still counts as converged at the last step.
TOLERANCE, LOOSE_TOLERANCE = 1e-9, 1e-4
# The scale tends to 0 when most rows lie on one plane. It stops at this share of the target's spread.
LEAST_SCALE = 1e-10
# The rows within the cutoff decide a coordinate if they hold this share of its sum of squares.
DECIDED = 1e-8


class HuberFit(NamedTuple):
    """A Huber fit. `covariance` is that of `theta`, and None if too few rows are left to estimate it."""

    theta: Vector
    scale: float
    covariance: Matrix | None
    converged: bool


def fit_huber(
    batches: Batches, whitening: Whitening, rows: int, weight: float, progress: Callable[[int], None]
) -> HuberFit:
    """Huber's fit, from a least-squares start. `weight` is the sum of the weights of the `rows`."""
    products, gradient = total(
        batches, partial(_step_sums, whitening, whitening.line(np.zeros(whitening.width)), np.inf)
    )
    least_squares = damped_cholesky(products, DAMPING)
    theta = least_squares.solve(gradient)
    for steps in range(1, MOST_STEPS + 1):
        line = whitening.line(theta)
        scale = _scale(batches, whitening, line, rows, weight)
        hessian, gradient = total(batches, partial(_step_sums, whitening, line, TUNING * scale))
        step = damped_cholesky(hessian, DAMPING).solve(gradient)
        theta = theta + step
        change = float(step @ products @ step / weight) ** 0.5
        progress(steps)
        if not change > max(TOLERANCE * scale, 1e-14 * whitening.spread):
            break
    inside, squares = total(batches, partial(_influence_sums, whitening.line(theta), TUNING * scale))
    covariance = None
    if rows > whitening.width and inside:
        variance = _variance(inside / weight, squares, rows, whitening.width)
        covariance = variance * least_squares.solve(np.eye(whitening.width))
    return HuberFit(theta, scale, covariance, change <= LOOSE_TOLERANCE * max(scale, 1e-3 * whitening.spread))


def refit_huber(batches: Batches, whitening: Whitening, rows: int, weight: float, theta: Vector) -> HuberFit | None:
    """The fit from that of nearly the same rows, by Newton steps with one Hessian, and with no covariance.

    It is None unless the steps shrink quickly and the minimum is unique, so the start leaves no trace in it.
    """
    factor, previous = None, np.inf
    for _ in range(MOST_STEPS):
        line = whitening.line(theta)
        scale = _scale(batches, whitening, line, rows, weight)
        if factor is None:
            (hessian,) = total(batches, partial(_hessian, whitening, line, TUNING * scale))
            factor = damped_cholesky(hessian)
            if (np.minimum(hessian.diagonal(), np.square(factor.lower.diagonal())) < DECIDED * weight).any():
                break
        gradient = total(batches, partial(_gradient, line, TUNING * scale))[0] @ whitening.basis
        step = factor.solve(gradient)
        theta, change = theta + step, abs(float(step @ gradient / weight)) ** 0.5
        if change <= TOLERANCE * scale:
            return HuberFit(theta, scale, None, True)
        if not change < previous / 2:
            break
        previous = change
    return None


def _scale(batches: Batches, whitening: Whitening, line: Hyperplane, rows: int, weight: float) -> float:
    return max(median_absolute_residual(batches, line, rows, weight) / NORMAL_MEDIAN, LEAST_SCALE * whitening.spread)


def _hessian(whitening: Whitening, line: Hyperplane, cutoff: float, batch: Batch) -> tuple[Matrix]:
    """The loss's Hessian, to which only the rows within the cutoff add."""
    weights = weights_of(batch) * (np.abs(line.residuals(batch)) <= cutoff)
    return (reduce(np.add, (gram(whitening.rows(batch.take(rows)), weights[rows]) for rows, _ in pieces(batch.X))),)


def _gradient(line: Hyperplane, cutoff: float, batch: Batch) -> tuple[Vector]:
    """The negative gradient in the line's intercept and weights."""
    return (with_intercept(batch.X, weights_of(batch) * line.residuals(batch).clip(-cutoff, cutoff)),)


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
