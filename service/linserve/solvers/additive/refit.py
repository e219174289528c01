"""The coefficients on every row of a table, for a model that was chosen on a sample of it.

A pass over the rows gives the loss and its gradient in each term's weights, which are sums that merge. The sample's
Hessian stands in for the table's as a preconditioner, so a few passes are enough however many rows there are.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.solvers.additive.lbfgs import minimise
from linserve.solvers.additive.likelihood import Likelihood
from linserve.solvers.additive.model import AdditiveModel, Precision
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.posterior import Posterior
from linserve.terms.encoding import Term

# Chance alone moves the log posterior by 1/2 for each degree of freedom. The fit ends within this share of that.
TOLERANCE = 0.3
MOST_PASSES = 60


class DerivativeSums(NamedTuple):
    """The loss and its derivatives, summed over some rows.

    `gradients` has an entry for each term, and `curvatures` for each sparse one, as (slots, outputs).
    """

    loss: float
    gradients: list[Matrix]
    curvatures: list[Matrix]

    def merge(self, other: "DerivativeSums") -> "DerivativeSums":
        gradients, curvatures = (list(map(np.add, *each)) for each in zip(self[1:], other[1:], strict=True))
        return DerivativeSums(self.loss + other.loss, gradients, curvatures)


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
        return DerivativeSums(loss, [design.T @ gradient for design in designs], curvatures)


Passes = Callable[[DerivativeMapper], Iterable[DerivativeSums]]


def refit(posterior: Posterior, start: Matrix, passes: Passes) -> AdditiveModel:
    """`passes` applies a function to each part of the table's rows. The search starts at the coefficients `start`."""
    model, dispersion = posterior.model, posterior.table_dispersion()
    sparse = [component for component in model.components if component.is_sparse]
    hessians = posterior.hessians + _unsampled_curvature(posterior)
    prior = _widened_variances(model, hessians.diagonal(axis1=1, axis2=2).mean(axis=0) / posterior.dispersion)
    precisions: list[Precision] = []

    def objective(coefficients: Matrix) -> tuple[float, Matrix]:
        sums = reduce(
            DerivativeSums.merge, passes(DerivativeMapper(model.likelihood, model.weights(coefficients), len(sparse)))
        )
        if not precisions:
            parts = [(each.table * each.table).T @ sum_ for each, sum_ in zip(sparse, sums.curvatures, strict=True)]
            diagonal = np.vstack([coefficients[:0], *parts])
            precisions.append(Precision(hessians / dispersion, diagonal / dispersion, prior, posterior.rounding))
        gradient, prior_gradient = (
            model.gradient(dict(zip(model.by_term, sums.gradients, strict=True))),
            coefficients / prior[:, None],
        )
        return sums.loss / dispersion + float(
            np.vdot(coefficients, prior_gradient)
        ) / 2, gradient / dispersion + prior_gradient

    tolerance = TOLERANCE * float(model.degrees_of_freedom[model.precision.sparse :].sum()) / 2
    point, step, converged = minimise(objective, start, lambda each: precisions[0].solve(each), tolerance, MOST_PASSES)
    return replace(
        model, coefficients=point + step, prior_variances=prior, precision=precisions[0], converged=converged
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
    """A line or level that the sample could not detect may show in the table, so its prior widens to that limit."""
    variances, sparse = model.prior_variances.copy(), model.precision.sparse
    for component, span in zip(model.components, model.spans, strict=True):
        if component.size and component.kind in ("straight", "levels", "gap"):
            variances[span] += 1 / max(information[span.start - sparse : span.stop - sparse].mean(), 1.0)
    return variances
