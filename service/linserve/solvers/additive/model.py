"""An additive model as coefficients of its components, with their Gaussian (Laplace) posterior."""

import numpy as np
from msgspec import Struct

from linserve.arrays import Indices, Matrix, Vector
from linserve.caching import cached_property
from linserve.solvers.additive.components import Component, spans_of
from linserve.solvers.additive.likelihood import Likelihood
from linserve.solvers.additive.observations import Observations
from linserve.solvers.lapack import lapack
from linserve.terms.encoding import Term

SMALLEST_BLOCK = 80


class Precision:
    """The Hessian of the negative log posterior, in blocks: each output's dense coefficients, and each sparse one.

    `hessians` (outputs, dense, dense) and `diagonal` (sparse, outputs) are the loss's, with a relative error of
    `rounding`. Sparse coefficients come first in `prior_variances`, as they do everywhere.
    """

    def __init__(self, hessians: Matrix, diagonal: Matrix, prior_variances: Vector, rounding: float) -> None:
        self.sparse = len(diagonal)
        self.diagonal = diagonal + 1 / prior_variances[: self.sparse, None]
        # Each is the inverse of a Cholesky factor: the covariance is factor.T @ factor.
        self.factors = [_inverse_factor(each, 1 / prior_variances[self.sparse :], rounding) for each in hessians]

    def solve(self, gradient: Matrix) -> Matrix:
        dense = [
            factor.T @ (factor @ each) for factor, each in zip(self.factors, gradient[self.sparse :].T, strict=True)
        ]
        return np.vstack([gradient[: self.sparse] / self.diagonal, np.column_stack(dense)])

    @cached_property
    def variances(self) -> Matrix:
        """The posterior variance of each coefficient, (coefficients, outputs)."""
        dense = [np.einsum("ij,ij->j", factor, factor) for factor in self.factors]
        return np.vstack([1 / self.diagonal, np.column_stack(dense)])


def _inverse_factor(hessian: Matrix, penalty: Vector, rounding: float) -> Matrix:
    for damping in rounding * 10.0 ** np.arange(8):
        matrix = hessian.copy()
        np.fill_diagonal(matrix, (1 + damping) * hessian.diagonal() + penalty)
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if not failed:
            return _inverted(factor)
    raise np.linalg.LinAlgError("The Hessian is not positive definite.")


def _inverted(lower: Matrix) -> Matrix:
    """Invert a lower triangular matrix in place.

    Working by halves makes most of the work products, which let other threads run.
    """
    if len(lower) <= SMALLEST_BLOCK:
        lower[:] = lapack.dtrtri(lower, lower=True)[0]
    else:
        half = len(lower) // 2
        first, second, corner = _inverted(lower[:half, :half]), _inverted(lower[half:, half:]), lower[half:, :half]
        np.matmul(second, corner @ -first, out=corner)
    return lower


def with_prior(loss: float, gradient: Matrix, coefficients: Matrix, prior_variances: Vector) -> tuple[float, Matrix]:
    """The negative log posterior and its gradient, from those of the negative log likelihood."""
    prior_gradient = coefficients / prior_variances[:, None]
    return loss + float(np.vdot(coefficients, prior_gradient)) / 2, gradient + prior_gradient


class AdditiveModel(Struct, frozen=True, dict=True):
    """Standard scores are the sum over components of `(design @ table - centres) @ coefficients`.

    After a fit to more rows than the sample, `table_extremes` are their lowest and highest scores, without offsets.
    `group_covariance` is that of `Posterior`.
    """

    likelihood: Likelihood
    components: list[Component]
    centres: Vector
    coefficients: Matrix
    prior_variances: Vector
    precision: Precision
    converged: bool = True
    table_extremes: tuple[float, ...] = ()
    group_covariance: Matrix | None = None

    @cached_property
    def spans(self) -> list[slice]:
        return spans_of(self.components)

    @cached_property
    def by_term(self) -> dict[Term, list[tuple[Component, slice]]]:
        """Each term's components, with their places. The intercept is the term with no parts."""
        found: dict[Term, list[tuple[Component, slice]]] = {}
        for component, span in zip(self.components, self.spans, strict=True):
            found.setdefault(component.term, []).append((component, span))
        return found

    def weights(self, coefficients: Matrix) -> dict[Term, Matrix]:
        """Each term's weights on the standard scale, (slots, outputs)."""
        weights = {
            term: np.sum([component.table @ coefficients[span] for component, span in parts], axis=0)
            for term, parts in self.by_term.items()
        }
        weights[Term(())] -= self.centres @ coefficients
        return weights

    def scores(self, rows: Observations) -> Matrix:
        parts = [rows.values(term, weights) for term, weights in self.weights(self.coefficients).items()]
        return self.likelihood.scores(np.sum(parts, axis=0), rows)

    def gradient(self, by_slot: dict[Term, Matrix]) -> Matrix:
        """The gradient in the coefficients, from that in each term's weights."""
        gradient = np.vstack([component.table.T @ by_slot[component.term] for component in self.components])
        return gradient - self.centres[:, None] * by_slot[Term(())]

    @cached_property
    def degrees_of_freedom(self) -> Vector:
        """For each coefficient, how far the data and not the prior decide it, summed over the outputs."""
        shares: Vector = (1 - self.precision.variances / self.prior_variances[:, None]).sum(axis=1).clip(1e-12)
        return shares

    def dense_table(self, term: Term) -> tuple[Matrix, Indices]:
        """All the term's tables side by side, and their places among the dense coefficients."""
        parts = self.by_term[term]
        columns = np.concatenate([np.arange(span.start, span.stop) for _, span in parts]) - self.precision.sparse
        return np.hstack([component.table for component, _ in parts]), columns

    def std_errors(self, term: Term) -> Matrix:
        """The standard errors of a term's weights on the standard scale, (slots, outputs).

        Groups widen them, as in a sandwich estimate.
        """
        parts, precision = self.by_term[term], self.precision
        if parts[0][0].is_sparse:
            ((component, span),) = parts
            errors: Matrix = np.sqrt((component.table * component.table) @ precision.variances[span])
            return errors
        table, columns = self.dense_table(term)
        variances = np.empty((len(table), len(precision.factors)))
        for output, factor in enumerate(precision.factors):
            own = factor[:, columns]
            variances[:, output] = np.vecdot(table @ (own.T @ own), table).clip(0)
            if self.group_covariance is not None:
                bread = factor.T @ own
                variances[:, output] += np.vecdot(
                    table @ (bread.T @ self.group_covariance[output] @ bread), table
                ).clip(0)
        return np.sqrt(variances)
