"""A generalised linear model of any family, with or without a penalty.

A family may have an output for each class. With no penalty the first class's is then zero, as in R's multinom, and
with one all are penalised alike and the intercepts sum to zero, as in scikit-learn and glmnet.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.families import Family
from linserve.solvers.design import Batch, Batches, Design, HeldBatches
from linserve.solvers.losses import constant_scores, target_sums
from linserve.solvers.newton.culprits import culprits
from linserve.solvers.newton.hessian import DenseHessian, Hessian
from linserve.solvers.newton.iterate import TOLERANCE, Solution, minimise, refine
from linserve.solvers.newton.objective import Objective, make_objective
from linserve.solvers.newton.orthogonalise import Reparametrisation, are_nearly_dependent, orthogonal_basis
from linserve.solvers.newton.separation import Separated, Unbounded
from linserve.solvers.newton.shape import largest_shape, with_best_shape
from linserve.solvers.objective import Penalty, Scaling, rescaled
from linserve.solvers.passes import MappedBatches, sample_of, total

# A sample's Hessian cuts the error to about 2 * sqrt(coefficients / its rows) with each pass.
SAMPLE_ROWS_PER_COEFFICIENT = 200
SAMPLE_SHARE = 1 / 16
MAX_SAMPLE_CELLS = 8_000_000
MAX_SHAPE_ROUNDS = 50
SHAPE_TOLERANCE = 1e-6
# A refit is there to be measured, and a decrement this small moves a metric in about its eighth digit.
REFIT_TOLERANCE = 1e-6


class GlmFit(Struct, frozen=True):
    """A fitted GLM. `inverse_root @ inverse_root.T` inverts the total expected information of `theta.ravel()`.

    Its rows are zero for entries that are not fitted. It is None for a penalised, unconverged or very large fit.
    `family` has its fitted shape, if it has one. `solution` is kept if it is worth starting `refit_glm` from.
    """

    theta: Matrix
    converged: bool
    family: Family
    solution: Solution | None = None
    inverse_root: Matrix | None = None
    has_infinite_shape: bool = False


def fit_glm(
    batches: Batches,
    scaling: Scaling,
    family: Family,
    penalty: Penalty,
    *,
    start: Matrix | None = None,
    progress: Callable[[int], None] | None = None,
) -> GlmFit:
    """Fit the model. With no penalty, raises Separated if no finite fit exists. `progress` gets the count of steps."""
    objective, constant, weight = make_objective(batches, scaling, family, penalty)
    sample = _sample(objective)
    beta = None if start is None else _against_first(objective, rescaled(start, scaling, objective.unscaled))
    basis = Reparametrisation(objective)
    if not penalty.alpha and are_nearly_dependent(objective, sample or batches[0]):
        basis = orthogonal_basis(objective)
        sample, beta = _sample(basis.objective), None
    try:
        solution = minimise(basis.objective, *_start(basis.objective, constant, sample, beta), progress=progress)
        if not solution.converged and not penalty.alpha:
            # Near separation only the few rows in doubt have curvature, and the columns can be dependent on those.
            beta = basis.original(solution.beta)
            basis = orthogonal_basis(objective, beta)
            solution = minimise(basis.objective, basis.own(beta), progress=progress)
        fitted, solution = _alternate_with_shape(basis.objective, solution)
    except Unbounded as found:
        raise Separated(culprits(objective, basis.original(found.direction))) from None
    fit = GlmFit(
        theta=objective.theta(basis.original(solution.beta)),
        converged=solution.converged,
        family=fitted.family,
        solution=solution if basis.back is None and not objective.is_small else None,
        has_infinite_shape=fitted.family.shape == largest_shape(fitted.mean),
    )
    if penalty.alpha or not solution.converged or not isinstance(solution.hessian, DenseHessian):
        return fit
    information = solution.hessian if family.is_canonical else fitted.information_at(solution.beta)
    assert isinstance(information, DenseHessian)
    if fit.solution and (family.shape or not family.can_separate):
        # The solver may have ended on a Hessian from another shape, or from a sample.
        fit = replace(fit, solution=solution._replace(hessian=information))
    return replace(fit, inverse_root=_inverse_root(objective, information, basis) / weight**0.5)


def refit_glm(batches: Batches, scaling: Scaling, penalty: Penalty, near: GlmFit) -> GlmFit | None:
    """The fit to rows that are much like those of `near`, with the same columns, and with no `inverse_root`.

    It takes a few passes and forms no Hessian. It is None if the rows differ too much for that. Weights may be 0.
    """
    objective, constant, _ = make_objective(batches, scaling, near.family, penalty)
    solution = (
        refine(objective, near.solution, REFIT_TOLERANCE) if near.solution and np.isfinite(constant).all() else None
    )
    if solution is None:
        return None
    objective, solution = _alternate_with_shape(objective, solution, is_refit=True)
    return GlmFit(objective.theta(solution.beta), True, objective.family) if solution.converged else None


def _alternate_with_shape(
    objective: Objective, solution: Solution, is_refit: bool = False
) -> tuple[Objective, Solution]:
    """Fits the family's shape and the coefficients in turn. They are nearly independent, so few rounds are needed."""
    for _ in range(MAX_SHAPE_ROUNDS):
        if (before := objective.family.shape) is None or not solution.converged:
            return objective, solution
        line = objective.unscaled.unscale(solution.beta)
        objective = replace(
            objective, family=with_best_shape(objective.family, objective.batches, line, objective.mean)
        )
        if math.isclose(objective.family.shape or 0.0, before, rel_tol=SHAPE_TOLERANCE):
            return objective, solution
        if refined := refine(objective, solution, REFIT_TOLERANCE if is_refit else TOLERANCE / 10):
            solution = refined
        else:
            solution = solution._replace(converged=False) if is_refit else minimise(objective, solution.beta)
    return objective, solution._replace(converged=False)


def fit_null_model(batches: Batches, family: Family, has_offset: bool) -> Vector:
    """The intercept of the fit with no terms. It has a formula unless there is an offset. Weights may be 0."""
    if not has_offset:
        return constant_scores(family, *total(batches, partial(target_sums, family))[2:])
    no_terms = MappedBatches(batches, _without_terms)
    objective, constant, _ = make_objective(no_terms, Scaling(np.zeros(0), np.ones(0)), family, Penalty())
    intercept: Vector = minimise(objective, constant[None]).beta[0].copy()
    return intercept


def _without_terms(batch: Batch) -> Batch:
    return replace(batch, X=Design(np.zeros((len(batch.y), 0))))


def _against_first(objective: Objective, beta: Matrix) -> Matrix:
    return beta - beta[:, :1] if objective.shape[1] > 1 and not objective.penalty.alpha else beta


def _sample(objective: Objective) -> Batch | None:
    """Rows enough to find a good start and Hessian, if that is a small share of all and can be fitted."""
    terms, outputs = objective.shape
    needed = max(5_000, SAMPLE_ROWS_PER_COEFFICIENT * terms * outputs)
    most = min(objective.rows / 4, MAX_SAMPLE_CELLS / terms)
    if needed > most:
        return None
    sample = sample_of(objective.batches, min(max(needed, SAMPLE_SHARE * objective.rows), most) / objective.rows)
    constant = constant_scores(objective.family, *target_sums(objective.family, sample)[2:])
    return sample if np.isfinite(constant).all() else None


def _start(
    objective: Objective, constant: Vector, sample: Batch | None, given: Matrix | None
) -> tuple[Matrix, Hessian | None]:
    """Where to start, and a guess at the Hessian there: the sample's, when every column varies in it."""
    beta = objective.null_beta(constant) if given is None else given
    if sample is None or not (spans := np.ptp(sample.X.bounds(), axis=0)).all():
        return beta, None
    small = replace(objective, batches=HeldBatches([sample]), rows=len(sample.y))
    if not objective.penalty.alpha:
        # A sample can be separated when the whole is not, and a slight ridge keeps its fit finite.
        scaling = replace(objective.scaling, scale=spans)
        small = replace(small, scaling=scaling, penalty=Penalty(0.1 * small.unit**2 / small.rows))
    if given is None:
        beta = _against_first(objective, minimise(small, beta, tolerance=1e-2).beta)
    return beta, small.hessian_at(beta, np.arange(len(spans)))


def _inverse_root(objective: Objective, hessian: DenseHessian, basis: Reparametrisation) -> Matrix:
    free = objective.free.ravel()
    root = np.zeros((len(free), np.count_nonzero(free)))
    root[free] = hessian.inverse_root(free)
    by_term = basis.original(root.reshape(objective.shape[0], -1))
    return rescaled(by_term, objective.unscaled, objective.scaling).reshape(root.shape)
