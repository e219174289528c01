"""Forward selection of components by the evidence that each would add to a fitted model."""

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Indices, Matrix, Vector
from linserve.solvers.additive.components import spans_of
from linserve.solvers.additive.observations import Columns, Observations, summing_matrix
from linserve.solvers.additive.posterior import Extension, Posterior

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


def largest_gain(posterior: Posterior, extension: Extension) -> float:
    return max(map(_Remainder(posterior, extension).gain, range(len(extension.components))))[0]


def select(posterior: Posterior, extension: Extension, first_gain: float, least_gain: float, most: int) -> float:
    """Add to the posterior the candidates that gain enough, each given those before it. Returns their total gain.

    None is added unless the best has `first_gain`.
    """
    candidates, remainder = extension.components, _Remainder(posterior, extension)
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
            if hopeful := [at for at, gain in gains.items() if gain >= least_gain]:
                remainder.condition_on(best, variance, max(best, *hopeful))
    discounted = [replace(candidates[at], discount=max(LEAST_DISCOUNT, 1 - LUCKY_GAIN / chosen[at])) for at in chosen]
    posterior.add(extension.subset(list(chosen))._replace(components=discounted), variances)
    return sum(chosen.values())


class _Remainder:
    """The gradient and Hessian in the candidates' coefficients, once the model's own have adjusted to them.

    That Hessian is a Schur complement: the candidates' own, less `explained.T @ explained`. Few candidates are chosen,
    so a block between two of them is computed only when one is.
    """

    def __init__(self, posterior: Posterior, extension: Extension) -> None:
        self._posterior, self._columns, self._spans = posterior, extension.columns, spans_of(extension.components)
        factors, dispersion = np.array(posterior.model.precision.factors), posterior.dispersion
        self._explained = factors @ extension.cross / dispersion
        gradients = posterior.derivatives.gradient.T.astype(posterior.dtype) @ self._columns
        adjustment = (factors @ posterior.remaining_gradient().T[..., None]).mT @ self._explained
        self._gradients = gradients.astype(np.float64) / dispersion - adjustment[:, 0]
        parts = [self._columns[:, span] for span in self._spans]
        self._own = [posterior.hessian_block(part, part) / dispersion for part in parts]
        self._inflation = _variance_inflation(posterior, parts, extension.components[0].kind == "pair")
        self._spectra: dict[int, tuple[Matrix, Matrix]] = {}

    def gain(self, candidate: int) -> tuple[float, float]:
        """The most that the candidate can add to the log evidence, and the prior variance with which it does."""
        curvatures, directions = self._spectrum(candidate)
        squares = np.square(self._gradients[:, None, self._spans[candidate]] @ directions) / self._inflation[candidate]
        gains = evidence_gain(squares.ravel(), curvatures.ravel(), VARIANCES[:, None]).sum(axis=1)
        return 0.0 if np.isnan(gains.max()) else float(gains.max()), float(VARIANCES[gains.argmax()])

    def condition_on(self, candidate: int, variance: float, last: int) -> None:
        """Update the other candidates as if this one were in the model, and drop those after the `last`."""
        span, (curvatures, directions) = self._spans[candidate], self._spectrum(candidate)
        kept = slice(self._spans[last].stop)
        self._gradients, self._explained = self._gradients[:, kept], self._explained[..., kept]
        own = self._posterior.hessian_block(self._columns[:, span], self._columns[:, kept]) / self._posterior.dispersion
        whitening = directions.mT / np.sqrt(curvatures + 1 / variance)[..., None]
        explained = whitening @ (own - self._explained[..., span].mT @ self._explained)
        self._gradients -= (explained.mT @ (whitening @ self._gradients[:, span, None]))[..., 0]
        self._explained = np.concatenate([self._explained, explained], axis=1)
        self._spectra.clear()

    def _spectrum(self, candidate: int) -> tuple[Matrix, Matrix]:
        """The eigenvalues and eigenvectors of the candidate's block, for each output."""
        if candidate not in self._spectra:
            own, explained = self._own[candidate], self._explained[..., self._spans[candidate]]
            damping = 1 + 30 * self._posterior.rounding * np.eye(own.shape[1])
            curvatures, directions = np.linalg.eigh(own * damping - explained.mT @ explained)
            # A negative eigenvalue shows the size of the rounding. Within that, the model already has the direction.
            is_resolved = curvatures > -curvatures[:, :1]
            self._spectra[candidate] = curvatures * is_resolved, directions * is_resolved[:, None]
        return self._spectra[candidate]


def _variance_inflation(posterior: Posterior, candidates: list[Columns], are_pairs: bool) -> Vector:
    """How much more each candidate's gradient varies than the model expects, by the sandwich estimate.

    Without it a few noisy rows, or a cluster of rows that err together, would pass for an effect.
    """
    (_, gradient, curvature), sample = posterior.derivatives, posterior.sample
    by_row = np.array([posterior.dispersion * curvature.sum(axis=1), posterior.squared_gradients().sum(axis=1)])
    estimates = list(by_row @ np.array([np.einsum("ij,ij->i", each, each) for each in candidates]).T)
    # A step in a trend or season lies within one period by its nature, so only pairs must hold across periods.
    for clusters in (sample.groups, sample.periods if are_pairs else None):
        if clusters is not None:
            estimates.append(np.sum([_cluster_variances(sample, clusters, each, candidates) for each in gradient.T], 0))
    totals = np.array(estimates) + np.finfo(float).tiny
    inflation: Vector = totals.max(axis=0) / totals[0]
    return inflation


def _cluster_variances(sample: Observations, clusters: Indices, gradient: Vector, candidates: list[Columns]) -> Vector:
    """The variance of each candidate's gradient between clusters.

    A true effect gives each cluster its share of a candidate's gradient. Only what is left over is noise.
    """
    shares = np.bincount(clusters, sample.shares)[:, None]
    summing = summing_matrix(clusters, gradient.astype(candidates[0].dtype))
    return np.array([np.square((sums := summing @ each) - shares * sums.sum(axis=0)).sum() for each in candidates])
