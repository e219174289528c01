"""Logistic regression, binary and multinomial.

Two classes have one output. More have one each: with no penalty the first class's is zero, as in R's multinom, and
with one all are penalised alike and the intercepts sum to zero, as in scikit-learn and glmnet.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linserve.features.inputs import Matrix, Vector
from linserve.solvers.design import Batch, Batches, HeldBatches
from linserve.solvers.logistic_basis import better_basis
from linserve.solvers.logistic_curvature import Curvature, Held
from linserve.solvers.logistic_newton import Solution, minimise
from linserve.solvers.logistic_problem import Problem
from linserve.solvers.losses import class_weights
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import Changed, Indices, only_columns, rescaled, sample_of, total
from linserve.solvers.separation import Separated

# A sample's Hessian cuts the error to about 2 * sqrt(coefficients / its rows) with each pass.
SAMPLE_ROWS_PER_COEFFICIENT = 200
SAMPLE_SHARE = 1 / 16
MAX_SAMPLE_CELLS = 8_000_000
MAX_CULPRITS_TRIED = 8


@dataclass(frozen=True)
class LogisticFit:
    """`covariance` is the inverse of the total information, in the order of `theta.ravel()`.

    It is zero for entries that are not fitted, and None for a penalised, unconverged or very large fit.
    """

    theta: Matrix
    converged: bool
    cost: float
    covariance: Matrix | None = None


def fit_logistic(
    batches: Batches,
    scaling: Scaling,
    classes: int,
    penalty: Penalty,
    *,
    start: Matrix | None = None,
    progress: Callable[[int], None] | None = None,
) -> LogisticFit:
    """With no penalty, raises Separated when no finite fit exists. `progress` is given the count of steps."""
    rows, weights = total(batches, partial(class_weights, classes))
    problem = Problem(batches, scaling, classes, penalty, rows)
    sample = _sample(problem)
    basis = None if penalty.alpha else better_basis(problem, sample or batches[0])
    if basis:
        solution = _solve(basis.problem, weights, _sample(basis.problem), None, progress)
    else:
        solution = _solve(problem, weights, sample, start, progress)
    back = basis.back if basis else None
    theta = problem.theta(solution.beta if back is None else back @ solution.beta)
    if penalty.alpha or not solution.converged or not isinstance(solution.curvature, Held):
        return LogisticFit(theta, solution.converged, solution.cost)
    return LogisticFit(theta, True, solution.cost, _covariance(problem, solution.curvature, back) / weights.sum())


def _solve(
    problem: Problem,
    weights: Vector,
    sample: Batch | None,
    start: Matrix | None,
    progress: Callable[[int], None] | None,
) -> Solution:
    beta, curvature = problem.null_beta(weights), None
    if start is not None:
        beta = rescaled(start, problem.scaling, problem.frame)
        if problem.classes > 2 and not problem.penalty.alpha:
            beta -= beta[:, :1]
    if sample:
        guess, curvature = _rehearse(problem, sample, beta)
        beta = guess if start is None else beta
    try:
        return minimise(problem, beta, curvature, progress=progress)
    except Separated as found:
        if found.alone:
            raise
        raise Separated(_fewest(problem, weights, found.columns)) from None


def _sample(problem: Problem) -> Batch | None:
    """Rows enough to find a good start and Hessian, if that is a small share of all and has every class."""
    terms, outputs = problem.shape
    needed = max(5_000, SAMPLE_ROWS_PER_COEFFICIENT * terms * outputs)
    most = min(problem.rows / 4, MAX_SAMPLE_CELLS / terms)
    if needed > most:
        return None
    sample = sample_of(problem.batches, min(max(needed, SAMPLE_SHARE * problem.rows), most) / problem.rows)
    return sample if class_weights(problem.classes, sample)[1].all() else None


def _rehearse(problem: Problem, sample: Batch, beta: Matrix) -> tuple[Matrix, Curvature | None]:
    """The sample's fit and Hessian."""
    low, high = sample.X.bounds()
    if (low == high).any():
        return beta, None
    small = replace(problem, batches=HeldBatches([sample]), rows=len(sample.y))
    if not problem.penalty.alpha:
        # A sample can be separated when the whole is not, and a slight ridge keeps its fit finite.
        scaling = replace(problem.scaling, scale=high - low)
        small = replace(small, scaling=scaling, penalty=Penalty(0.1 / small.rows))
    beta = minimise(small, beta, tolerance=1e-2).beta
    if problem.classes > 2 and not problem.penalty.alpha:
        beta = beta - beta[:, :1]
    return beta, small.curvature_at(beta, np.arange(len(low)))


def _fewest(problem: Problem, weights: Vector, columns: list[int]) -> list[int]:
    """The first few of the columns, if they separate the classes with no help from the others."""
    for count in range(2, min(len(columns), MAX_CULPRITS_TRIED + 1)):
        kept = np.sort(columns[:count])
        scaling = Scaling(problem.scaling.centre[kept], problem.scaling.scale[kept], problem.scaling.fixed_intercept)
        fewer = replace(problem, batches=Changed(problem.batches, partial(_narrowed, kept)), scaling=scaling)
        try:
            minimise(fewer, fewer.null_beta(weights), tolerance=1e-3)
        except Separated:
            return columns[:count]
    return columns


def _narrowed(columns: Indices, batch: Batch) -> Batch:
    return replace(batch, X=only_columns(batch.X, columns))


def _covariance(problem: Problem, curvature: Held, back: Matrix | None) -> Matrix:
    free = problem.free.ravel()
    covariance = np.zeros((len(free), len(free)))
    covariance[np.ix_(free, free)] = curvature.inverse(free)
    for _ in range(2):
        side = covariance.reshape(problem.shape[0], -1)
        side = rescaled(side if back is None else back @ side, problem.frame, problem.scaling)
        covariance = side.reshape(len(free), -1).T
    return covariance
