"""Forward selection of components by the evidence that each would add to a fitted model."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.solvers.additive.components import Component, spans_of
from linserve.solvers.additive.observations import sums_by
from linserve.solvers.additive.posterior import Columns, Extension, Posterior

# The prior variances that are tried, on the likelihood's standard scale.
VARIANCES = 10.0 ** np.arange(-8, 1, 0.25)
# A gain falls as others are chosen. It is good enough if it is still this near the best of the older ones.
NEARLY_BEST = 0.8
# The best of many looks stronger than it is, so its variance is discounted as if this much of its gain were luck.
LUCKY_GAIN, LEAST_DISCOUNT = 8.0, 0.55


def evidence_gain(squared_gradient: Columns, curvature: Columns, variance: float | Matrix) -> Columns:
    """The log Bayes factor of one more coefficient with that prior variance, under a quadratic loss."""
    gains: Columns = (squared_gradient * variance / (1 + variance * curvature) - np.log1p(variance * curvature)) / 2
    return gains


def largest_gain(posterior: Posterior, candidates: Sequence[Component]) -> float:
    remainder = _Remainder(posterior, posterior.extension(candidates))
    return max(remainder.gain(at)[0] for at in range(len(candidates)))


def select(
    posterior: Posterior, candidates: Sequence[Component], first_gain: float, least_gain: float, most: int
) -> float:
    """Add to the posterior the candidates that gain enough, each given those before it. Returns their total gain.

    None is added unless the best has `first_gain`.
    """
    extension = posterior.extension(candidates)
    remainder = _Remainder(posterior, extension)
    gains = {at: remainder.gain(at)[0] for at in range(len(candidates))}
    if max(gains.values()) < first_gain:
        return 0.0
    chosen: dict[int, float] = {}
    variances = []
    while gains and len(chosen) < most and gains[best := max(gains, key=gains.__getitem__)] >= least_gain:
        gains[best], variance = remainder.gain(best)
        if gains[best] >= max(least_gain, NEARLY_BEST * max(gains.values())):
            chosen[best] = gains.pop(best)
            variances.append(variance)
            remainder.condition_on(best, variance)
    discounted = [replace(candidates[at], discount=max(LEAST_DISCOUNT, 1 - LUCKY_GAIN / chosen[at])) for at in chosen]
    posterior.add(extension.subset(list(chosen))._replace(components=discounted), variances)
    return sum(chosen.values())


class _Remainder:
    """The gradient and Hessian in the candidates' coefficients, once the model's own have adjusted to them."""

    def __init__(self, posterior: Posterior, extension: Extension) -> None:
        candidates, columns, dispersion = extension.components, extension.columns, posterior.dispersion
        self._spans = spans_of(candidates)
        gradient = posterior.derivatives.gradient.astype(columns.dtype)
        self._gradients = (gradient.T @ columns).astype(np.float64) / dispersion
        self._hessians, self._rounding, remaining = [], [], posterior.remaining_gradient()
        for output, factor in enumerate(posterior.model.precision.factors):
            cross, own = extension.cross[output] / dispersion, extension.own[output] / dispersion
            explained = factor @ cross
            self._gradients[output] -= factor @ remaining[:, output] @ explained
            self._hessians.append(own - explained.T @ explained)
            self._rounding.append(30 * posterior.rounding * own.diagonal())
        starts = [span.start for span in self._spans]
        self._inflation = _variance_inflation(posterior, columns, starts, candidates[0].kind == "pair")

    def gain(self, candidate: int) -> tuple[float, float]:
        """The most that the candidate can add to the log evidence, and the prior variance with which it does."""
        span, gains = self._spans[candidate], np.zeros(len(VARIANCES))
        for gradient, hessian, rounding in zip(self._gradients, self._hessians, self._rounding, strict=True):
            curvatures, directions = np.linalg.eigh(hessian[span, span] + np.diag(rounding[span]))
            squares = np.square(gradient[span] @ directions) / self._inflation[candidate]
            gains += evidence_gain(squares, curvatures.clip(0), VARIANCES[:, None]).sum(axis=1)
        return float(np.nan_to_num(gains.max())), float(VARIANCES[gains.argmax()])

    def condition_on(self, candidate: int, variance: float) -> None:
        span = self._spans[candidate]
        for gradient, hessian, rounding in zip(self._gradients, self._hessians, self._rounding, strict=True):
            curvatures, directions = np.linalg.eigh(hessian[span, span] + np.diag(rounding[span]))
            whitening = (directions / np.sqrt(curvatures.clip(0) + 1 / variance)).T
            explained = whitening @ hessian[span]
            gradient -= explained.T @ (whitening @ gradient[span])
            hessian -= explained.T @ explained


def _variance_inflation(posterior: Posterior, columns: Columns, starts: list[int], are_pairs: bool) -> Vector:
    """How much more each candidate's gradient varies than the model expects, by the sandwich estimate.

    Without it a few noisy rows, or a cluster of rows that err together, would pass for an effect.
    """
    _, gradient, curvature = posterior.derivatives
    squares = np.square(columns)
    expected = posterior.dispersion * (curvature.sum(axis=1).astype(columns.dtype) @ squares).astype(np.float64)
    estimates = [expected, posterior.squared_gradients().sum(axis=1).astype(columns.dtype) @ squares]
    # A step in a trend or season lies within one period by its nature, so only pairs must hold across periods.
    for clusters in (posterior.sample.groups, posterior.sample.periods if are_pairs else None):
        if clusters is not None:
            # A true effect gives each cluster its share of the gradient. Only what is left over is noise.
            shares = np.bincount(clusters, posterior.sample.shares)[:, None]
            sums = (sums_by(clusters, columns * each[:, None].astype(columns.dtype)) for each in gradient.T)
            estimates.append(np.sum([np.square(each - shares * each.sum(axis=0)).sum(axis=0) for each in sums], axis=0))
    totals = np.add.reduceat(estimates, starts, axis=1) + np.finfo(float).tiny
    inflation: Vector = totals.max(axis=0) / totals[0]
    return inflation
