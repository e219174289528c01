"""Quantile regression of rows that are in memory: minimise the sum of weights * pinball(y - Z @ theta).

An interior-point method comes close in a few steps, and the simplex method goes from there to the exact vertex.
"""

from typing import NamedTuple

import numpy as np
import scipy

from linserve.arrays import Indices, Matrix, Vector
from linserve.solvers.cholesky import damped_cholesky
from linserve.solvers.robust.whitening import DAMPING, WhitenedRows, gram

MOST_STEPS = 60
# How much of the way to the boundary an interior step goes.
STEP_SHARE = 0.9995
# As shares of the total weight: a slope that is only rounding, and the slope that decides between equal optima.
ROUNDING, TILT = 2e-15, 2e-13
FREE = -1


class Programme(NamedTuple):
    """The data of one quantile regression, as a linear programme."""

    Z: WhitenedRows
    y: Vector
    weights: Vector
    quantile: float


class Vertex(NamedTuple):
    """The fit passes through the rows in `basis`, in which FREE stands for a coordinate that no row settles.

    `inverse` is that of those rows' matrix, so it turns a change in their targets into the change in `theta`.
    """

    theta: Vector
    basis: Indices
    inverse: Matrix
    is_optimal: bool


def interior_point(programme: Programme, theta: Vector, tolerance: float) -> Vector:
    """The Frisch-Newton method (Portnoy and Koenker, 1997), with Mehrotra's predictor and corrector.

    The dual variables `a` and `slack` sum to the weights, and the residuals are `above - below`. It stops when the
    duality gap is `tolerance` times a typical row's loss, for each unit of weight.
    """
    Z, y, weights, quantile = programme
    residuals = y - Z @ theta
    size = float(np.median(np.abs(residuals))) or float(np.abs(residuals).max())
    if not size or not len(theta):
        return theta
    a, slack = (1 - quantile) * weights, quantile * weights
    above, below = np.maximum(residuals, 0) + size, np.maximum(-residuals, 0) + size
    enough = tolerance * size * min(quantile, 1 - quantile) * float(np.median(weights)) * len(y)
    for _ in range(MOST_STEPS):
        if (gap := a @ below + slack @ above) <= enough:
            break
        low_ratio, high_ratio = below / a, above / slack
        scaling = 1 / (low_ratio + high_ratio)
        factor = damped_cholesky(gram(Z, scaling), DAMPING)
        low_goal, high_goal = -below, -above
        for is_corrector in (False, True):
            wanted = low_goal - high_goal
            step = factor.solve(Z.T @ (scaling * wanted))
            d_a = scaling * (wanted - Z @ step)
            d_below, d_above = low_goal - low_ratio * d_a, high_goal + high_ratio * d_a
            dual = STEP_SHARE / max(-(d_a / a).min(), (d_a / slack).max(), STEP_SHARE)
            primal = STEP_SHARE / max(-(d_below / below).min(), -(d_above / above).min(), STEP_SHARE)
            if not is_corrector:
                left = (a + dual * d_a) @ (below + primal * d_below) + (slack - dual * d_a) @ (above + primal * d_above)
                barrier = (left / gap) ** 3 * gap / (2 * len(y))
                low_goal, high_goal = (barrier - d_a * d_below) / a - below, (barrier + d_a * d_above) / slack - above
        if not np.isfinite(step).all():
            break
        a, slack = a + dual * d_a, slack - dual * d_a
        theta, below, above = theta + primal * step, below + primal * d_below, above + primal * d_above
    return theta


def simplex(programme: Programme, theta: Vector) -> Vertex:
    """Barrodale and Roberts's method from any point: each pivot follows an edge for as long as the loss falls.

    No more rows than coordinates may lie on one plane, so the caller breaks ties in y. Among several optima, a slight
    tilt of the loss picks the same one from any start.
    """
    Z, y, weights, quantile = programme
    width, weight = len(theta), float(weights.sum())
    tilt = -TILT * weight / np.sqrt(np.arange(width) + np.pi)
    basis, inverse = np.full(width, FREE), np.eye(width, order="F")
    residuals, theta = y - Z @ theta, theta.copy()
    signs = np.where(residuals < 0, -1.0, 1.0)
    is_fresh, is_optimal, is_unbounded = True, False, np.zeros(width, bool)
    for _ in range(200 * (width + 5)):
        # A row in the basis has the sign 0, and its weight counts in `own`.
        duals = (Z.T @ (weights * (signs / 2 + np.abs(signs) * (quantile - 0.5))) + tilt) @ inverse
        own, lengths = np.where(basis == FREE, 0.0, weights[basis]), np.sqrt(np.vecdot(inverse.T, inverse.T))
        descents = np.maximum(duals - own * (1 - quantile), -duals - own * quantile)
        steepness = np.where(is_unbounded, 0.0, descents / lengths)
        if steepness.max(initial=0.0) <= ROUNDING * weight:
            if is_optimal := is_fresh:
                break
            # Rounding builds up over the pivots, so the answer is confirmed with a new inverse.
            inverse, is_fresh = np.asfortranarray(np.linalg.inv(_basis_rows(Z, basis))), True
            theta += inverse @ np.where(basis == FREE, 0.0, (y - Z @ theta)[basis])
            residuals = y - Z @ theta
            continue
        is_due = (basis == FREE) & (steepness > ROUNDING * weight)
        leaving = int((steepness * is_due if is_due.any() else steepness).argmax())
        side = np.sign(duals[leaving])
        edge = side * inverse[:, leaving]
        changes = Z @ edge
        crossed = _crossed(residuals, changes, signs, weights, descents[leaving], 1e-10 * lengths[leaving])
        if not len(crossed):
            is_unbounded[leaving] = True
            continue
        entering = crossed[-1]
        distance = residuals[entering] / changes[entering]
        theta += distance * edge
        residuals -= distance * changes
        signs[crossed] *= -1
        if basis[leaving] != FREE:
            signs[basis[leaving]] = -side
        signs[entering], basis[leaving], is_fresh = 0.0, entering, False
        inverse = _exchanged(inverse, leaving, _dense(Z[entering : entering + 1])[0])
    return Vertex(theta, basis, inverse, is_optimal)


def _crossed(
    residuals: Vector, changes: Vector, signs: Vector, weights: Vector, descent: float, least_change: float
) -> Indices:
    """The rows whose residuals reach 0 along an edge, in order, up to the one at which the loss stops falling."""
    ahead = np.flatnonzero(signs * changes > least_change)
    distances, count = residuals[ahead] / changes[ahead], 32
    while True:
        nearest = distances.argpartition(count)[:count] if count < len(ahead) else np.arange(len(ahead))
        rows = ahead[nearest[distances[nearest].argsort()]]
        last = int((weights[rows] * np.abs(changes[rows])).cumsum().searchsorted(descent))
        if last < len(rows) or count >= len(ahead):
            return rows[: last + 1]
        count *= 16


def _exchanged(inverse: Matrix, position: int, row: Vector) -> Matrix:
    """The inverse once `row` has taken that position in the basis, by the Sherman-Morrison formula, in place."""
    products = row @ inverse
    column = inverse[:, position] / products[position]
    products[position] -= 1
    updated: Matrix = scipy.linalg.blas.dger(-1.0, column, products, a=inverse, overwrite_a=True)
    return updated


def _basis_rows(Z: WhitenedRows, basis: Indices) -> Matrix:
    return np.where((basis == FREE)[:, None], np.eye(len(basis)), _dense(Z[basis]))


def _dense(Z: WhitenedRows) -> Matrix:
    rows: Matrix = Z if isinstance(Z, np.ndarray) else Z.toarray()
    return rows
