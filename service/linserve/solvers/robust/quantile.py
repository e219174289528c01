"""Exact quantile regression of more rows than fit in memory, by Portnoy and Koenker's (1997) preprocessing.

A fit to a sample shows which rows are surely above or below the answer. Each of those two sets is pooled into one row,
and only the rows near the fit are kept apart. The pooled loss is never more than the true one, and equals it while no
pooled row changes side. So a solution that leaves them all on their sides is exact, and a pass checks that.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.solvers.cholesky import damped_cholesky
from linserve.solvers.design import Batch, Batches
from linserve.solvers.passes import joined, squared, total, weights_of, with_intercept
from linserve.solvers.robust.linear_programme import FREE, Programme, interior_point, simplex
from linserve.solvers.robust.whitening import DAMPING, Hyperplane, Whitening, gram

# Each target moves by up to this share of their spread, so that no rows tie. The answer is then solved without it.
PERTURBATION = 1e-9
# Residuals under this share of the spread are on neither side.
ROUNDING = 1e-14
FEWEST_SAMPLED = 5_000
# How far a misplaced band may move toward a solution, and how often before it widens.
STEPS, MOST_MOVES = (0.0, 0.03, 0.1, 0.3, 0.6, 1.0), 8
NO_ROWS = np.zeros(0, np.int64)
NORMAL = NormalDist()


class QuantileFit(NamedTuple):
    theta: Vector
    converged: bool


def sample_share(rows: int, terms: int) -> float:
    """The share of rows at which the sample and the rows near its fit are about as many."""
    share: float = max(FEWEST_SAMPLED, (terms + 1) ** 0.5 * rows ** (2 / 3)) / rows
    return share if share < 0.4 else 1.0


class Band(NamedTuple):
    """The rows within `width` of a `line`, in units that grow with their leverage, and those numbered in `added`.

    Leverage is taken as 1 + X^2 @ `leverage`, as if the columns were uncorrelated: it affects only the speed.
    """

    line: Hyperplane
    spread: float
    leverage: Vector
    width: float
    added: NDArray[np.int64]

    def distances(self, batch: Batch) -> Vector:
        """Each row's distance from the line, which is positive above it."""
        distances: Vector = _residuals(self.line, self.spread, batch)
        distances /= np.sqrt(1 + squared(batch.X).dot(self.leverage))
        return distances

    def sides(self, batch: Batch) -> tuple[Mask, Mask]:
        """Which rows are below the band, and which above it."""
        distances = self.distances(batch)
        distances[np.isin(batch.row, self.added)] = 0.0
        return distances < -self.width, distances > self.width


def fit_quantile(
    batches: Batches,
    whitening: Whitening,
    sample: Batch,
    rows: int,
    quantile: float,
    progress: Callable[[int], None],
    near: Vector | None = None,
) -> QuantileFit:
    """The exact fit to every row. `sample` holds the `sample_share` of all the `rows`.

    `near` is the fit to nearly the same rows. It is closer than the sample's, so a narrower band will do.
    """
    share, added, moves = len(sample.y) / rows, NO_ROWS, 0
    if near is None:
        programme = _programme(whitening, sample, quantile)
        theta = interior_point(programme, np.zeros(whitening.width), 1e-5)
        if len(sample.y) == rows:
            return _solve(whitening, sample, np.zeros((whitening.width + 2, 0)), quantile, theta)[1]
        # Where many rows tie, only the exact fit runs through the middle of their perturbed targets.
        theta = simplex(programme, theta).theta
    else:
        theta, share = near, min(share, 2 * ((whitening.width + 1) / rows) ** 0.5)
    weights = weights_of(sample)
    # A level that the sample lacks gets a leverage so high that all its rows are kept.
    leverage = weights.sum() / np.maximum(squared(sample.X).transpose_dot(weights), 1e-100)
    for attempt in count(1):
        band = Band(whitening.line(theta), whitening.spread, leverage, np.inf, added)
        if share < 1:
            band = band._replace(width=float(np.quantile(np.abs(band.distances(sample)), share)))
        perturbed, fit = _solve(whitening, *_reduced(batches, whitening, band), quantile, theta)
        progress(attempt)
        line, strays, stray_count, most = whitening.line(perturbed), [], 0, share * rows / 4
        for found in batches.map(partial(_strays, band, line)):
            stray_count += len(found)
            strays += [found] if stray_count <= most else []
        if not stray_count:
            break
        if stray_count <= most:
            added = np.concatenate([added, *strays])
            continue
        if near is not None:
            return fit_quantile(batches, whitening, sample, rows, quantile, progress)
        # The band was in the wrong place. It moves while that lowers the loss, and otherwise it widens.
        step = STEPS[total(batches, partial(_losses_on_the_way, band, line, quantile))[0].argmin()]
        theta, moves = theta + step * (perturbed - theta), moves + 1
        if not step or moves == MOST_MOVES:
            share, moves = 2 * share, 0
    return fit


def _reduced(batches: Batches, whitening: Whitening, band: Band) -> tuple[Batch, Matrix]:
    """The rows in the band, and the pooled rows as `_solve` takes them."""
    parts, pooled = [], np.zeros((len(whitening.basis) + 1, 2))
    for near, sums in batches.map(partial(_split, band)):
        parts.append(near)
        pooled += sums
    pooled = np.vstack([pooled[:1], whitening.basis.T @ pooled[:-1], pooled[-1:]])
    return joined(parts), pooled[:, pooled[0] > 0]


def _perturbation(spread: float, batch: Batch) -> Vector:
    """A tiny change to each target that breaks ties. It is a function of the row's number, but not a linear one."""
    noise: Vector = PERTURBATION * spread * (np.sin(batch.row + 1.0) * 43758.5453 % 1 - 0.5)
    return noise


def _perturbed_targets(offset: float, spread: float, batch: Batch) -> Vector:
    return (batch.y - offset) + _perturbation(spread, batch)


def _residuals(line: Hyperplane, spread: float, batch: Batch) -> Vector:
    return line.residuals(batch) + _perturbation(spread, batch)


def _programme(whitening: Whitening, batch: Batch, quantile: float) -> Programme:
    y = _perturbed_targets(whitening.offset, whitening.spread, batch)
    return Programme(whitening.rows(batch), y, weights_of(batch), quantile)


def _split(band: Band, batch: Batch) -> tuple[Batch, Matrix]:
    """The rows in the band; and for each side, a column of the weighted sums of 1, X and the perturbed target."""
    below, above = band.sides(batch)
    weights = (np.array([below, above]) * weights_of(batch)).T
    y = _perturbed_targets(band.line.offset, band.spread, batch)
    return batch.take(np.flatnonzero(~(below | above))), np.vstack([with_intercept(batch.X, weights), y @ weights])


def _strays(band: Band, line: Hyperplane, batch: Batch) -> NDArray[np.int64]:
    """The numbers of the pooled rows that are on the other side of `line`."""
    noise = _perturbation(band.spread, batch)
    before, after = (each.residuals(batch) + noise for each in (band.line, line))
    crossed = batch.take(np.flatnonzero(np.sign(before) * after < -ROUNDING * band.spread))
    # Taken apart from the rest, a row's distance can round differently, so the band's very edge counts as outside.
    below, above = band._replace(width=0.99 * band.width).sides(crossed)
    return crossed.row[below | above]


def _losses_on_the_way(band: Band, line: Hyperplane, quantile: float, batch: Batch) -> tuple[Vector]:
    """The loss at each of STEPS from the band's line toward `line`."""
    before, after = (_residuals(each, band.spread, batch) for each in (band.line, line))
    on_the_way = (before + step * (after - before) for step in STEPS)
    return (np.array([weights_of(batch) @ (residuals * (quantile - (residuals < 0))) for residuals in on_the_way]),)


def _solve(
    whitening: Whitening, near: Batch, pooled: Matrix, quantile: float, start: Vector
) -> tuple[Vector, QuantileFit]:
    """The solution for the perturbed targets, and the fit through the same rows' true targets.

    `pooled` has a column for each pooled row: its weight, then its weighted sums of Z and of the target.
    """
    Z, y, weights, _ = _programme(whitening, near, quantile)
    means = (pooled[1:] / pooled[0]).T
    stack: Any = np.vstack if isinstance(Z, np.ndarray) else partial(scipy.sparse.vstack, format="csr")
    programme = Programme(
        stack([Z, means[:, :-1]]), np.append(y, means[:, -1]), np.append(weights, pooled[0]), quantile
    )
    vertex = simplex(programme, interior_point(programme, start, 1e-7) if len(means) else start)
    noise = np.append(_perturbation(whitening.spread, near), np.zeros(len(means)))
    exact = vertex.theta - vertex.inverse @ np.where(vertex.basis == FREE, 0.0, noise[vertex.basis])
    return vertex.theta, QuantileFit(exact, vertex.is_optimal)


def kernel_covariance(
    batches: Batches, whitening: Whitening, theta: Vector, sample: Batch, rows: int, quantile: float
) -> Matrix | None:
    """Powell's sandwich with Hall and Sheather's bandwidth, as quantreg's summary gives it with se="ker".

    The residuals' spread is measured on the `sample`. There is no covariance if they are all 0.
    """
    line = whitening.line(theta)
    residuals = line.residuals(sample)
    if rows <= whitening.width or np.abs(residuals).max() <= PERTURBATION * whitening.spread:
        return None
    z = NORMAL.inv_cdf(quantile)
    reach = (NORMAL.inv_cdf(0.975) ** 2 * 1.5 * NORMAL.pdf(z) ** 2 / (2 * z * z + 1) / rows) ** (1 / 3)
    while reach >= min(quantile, 1 - quantile):
        reach /= 2
    residuals *= weights_of(sample)
    deviation, between = residuals.std(ddof=1), np.ptp(np.quantile(residuals, [0.25, 0.75])) / 1.34
    spread = min(deviation, between) if between > PERTURBATION * deviation else deviation
    bandwidth = (NORMAL.inv_cdf(quantile + reach) - NORMAL.inv_cdf(quantile - reach)) * spread
    hessian, products = total(batches, partial(_kernel_sums, whitening, line, bandwidth))
    inverse = damped_cholesky(hessian, DAMPING).solve(np.eye(whitening.width))
    covariance: Matrix = quantile * (1 - quantile) * inverse @ products @ inverse
    return covariance


def _kernel_sums(whitening: Whitening, line: Hyperplane, bandwidth: float, batch: Batch) -> tuple[Matrix, Matrix]:
    Z, weights = whitening.rows(batch), weights_of(batch)
    density = np.exp(-np.square(weights * line.residuals(batch) / bandwidth) / 2) / (bandwidth * (2 * np.pi) ** 0.5)
    return gram(Z, density * weights**2), gram(Z, weights**2)
