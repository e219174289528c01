"""The coefficients on every row of a table, for a model that was chosen on a sample of it.

A pass over the rows gives the loss and its gradient in each term's weights, which are sums that merge. The sample's
Hessian stands in for the table's as a preconditioner, so a few passes are enough however many rows there are.
"""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.solvers.additive.components import LINES
from linserve.solvers.additive.lbfgs import minimise
from linserve.solvers.additive.likelihood import Likelihood
from linserve.solvers.additive.model import AdditiveModel, Precision, with_prior
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.posterior import Posterior
from linserve.terms.encoding import Term

# Chance alone moves the log posterior by 1/2 for each degree of freedom. The fit ends within this share of that.
TOLERANCE = 0.3
MOST_PASSES = 60


class DerivativeSums(NamedTuple):
    """The loss and its derivatives, summed over some rows.

    `gradients` has an entry for each term, and `curvatures` for each sparse one, as (slots, outputs).
    `lowest` and `highest` are of the rows' standard scores.
    """

    loss: float
    gradients: list[Matrix]
    curvatures: list[Matrix]
    lowest: float
    highest: float

    def merge(self, other: "DerivativeSums") -> "DerivativeSums":
        return DerivativeSums(
            self.loss + other.loss,
            list(map(np.add, self.gradients, other.gradients)),
            list(map(np.add, self.curvatures, other.curvatures)),
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
        )


class DerivativeMapper(Struct, frozen=True):
    """The sums over any rows, at these weights. The first `sparse` terms are sparse."""

    likelihood: Likelihood
    weights: dict[Term, Matrix]
    sparse: int

    @np.errstate(all="ignore")
    def __call__(self, rows: Observations) -> DerivativeSums:
        designs = [rows.design(term) for term in self.weights]
        scores = np.zeros((len(rows), self.likelihood.family.outputs))
        for design, weights in zip(designs, self.weights.values(), strict=True):
            scores += design @ weights
        loss, gradient, curvature = self.likelihood.derivatives(scores, rows)
        curvatures = [(design * design).T @ curvature for design in designs[: self.sparse]]
        gradients = [design.T @ gradient for design in designs]
        return DerivativeSums(loss, gradients, curvatures, scores.min(initial=0), scores.max(initial=0))


Passes = Callable[[DerivativeMapper], Iterable[DerivativeSums]]


def refit(posterior: Posterior, start: Matrix, passes: Passes) -> AdditiveModel:
    """The model with its coefficients fitted to every row, from the coefficients `start`.

    `passes` applies a function to each part of the table's rows.
    """
    model, dispersion = posterior.model, posterior.table_dispersion()
    sparse = [component for component in model.components if component.is_sparse]
    hessians = posterior.hessians + _unsampled_curvature(posterior)
    prior = _widened_variances(model, hessians.diagonal(axis1=1, axis2=2).mean(axis=0) / posterior.dispersion)
    found: list[DerivativeSums] = []

    def objective(coefficients: Matrix) -> tuple[float, Matrix]:
        mapper = DerivativeMapper(model.likelihood, model.weights(coefficients), len(sparse))
        found[1:] = [sums := reduce(DerivativeSums.merge, passes(mapper))]
        gradient = model.gradient(dict(zip(model.by_term, sums.gradients, strict=True)))
        return with_prior(sums.loss / dispersion, gradient / dispersion, coefficients, prior)

    @cache
    def precision() -> Precision:
        """The preconditioner, in which the sparse levels' curvature is that of the first pass."""
        parts = [(each.table * each.table).T @ sum_ for each, sum_ in zip(sparse, found[0].curvatures, strict=True)]
        return Precision(hessians / dispersion, np.vstack([start[:0], *parts]) / dispersion, prior, posterior.rounding)

    tolerance = TOLERANCE * float(model.degrees_of_freedom[model.precision.sparse :].sum()) / 2
    point, step, converged = minimise(objective, start, lambda each: precision().solve(each), tolerance, MOST_PASSES)
    extremes = model.likelihood.start[0] + model.likelihood.unit * np.array([found[-1].lowest, found[-1].highest])
    return replace(
        model,
        coefficients=point + step,
        prior_variances=prior,
        precision=precision(),
        converged=converged,
        table_extremes=tuple(extremes),
        group_covariance=posterior.group_covariance(dispersion),
    )


def _unsampled_curvature(posterior: Posterior) -> Matrix:
    """The curvature of one more sampled row in each slot of a main effect, for the slots that the sample missed."""
    model, size = posterior.model, posterior.hessians.shape[1]
    extra = np.zeros((size, size))
    for term, parts in model.by_term.items():
        if len(term.parts) == len(term.bases) == 1 and not parts[0][0].is_sparse:
            table, columns = model.dense_table(term)
            extra[np.ix_(columns, columns)] = table.T @ table
    curvatures: Matrix = posterior.curvature.mean(axis=0)[:, None, None] * extra
    return curvatures


def _widened_variances(model: AdditiveModel, information: Vector) -> Vector:
    """The prior variances, widened for lines and levels by the least effect that the sample could detect.

    An effect that the sample missed may show in the whole table.
    """
    variances, sparse = model.prior_variances.copy(), model.precision.sparse
    for component, span in zip(model.components, model.spans, strict=True):
        if component.size and component.kind in LINES:
            variances[span] += 1 / max(information[span.start - sparse : span.stop - sparse].mean(), 1.0)
    return variances
