"""Logistic regression, binary and multinomial.

Two classes have one output. More have one each: with no penalty the first class's is zero, as in R's multinom, and
with one all are penalised alike and the intercepts sum to zero, as in scikit-learn and glmnet.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from linserve.solvers.design import Batch, Batches, HeldBatches
from linserve.solvers.losses import class_weights
from linserve.solvers.newton.hessian import Curvature, Held
from linserve.solvers.newton.iterate import minimise
from linserve.solvers.newton.objective import Problem
from linserve.solvers.newton.orthogonalise import Basis, are_nearly_dependent, orthogonal_basis
from linserve.solvers.newton.separation import Separated, Unbounded, dividing_columns, strongest_columns
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import Changed, Indices, only_columns, rescaled, sample_of, total
from linserve.terms.inputs import Matrix, Vector

# A sample's Hessian cuts the error to about 2 * sqrt(coefficients / its rows) with each pass.
SAMPLE_ROWS_PER_COEFFICIENT = 200
SAMPLE_SHARE = 1 / 16
MAX_SAMPLE_CELLS = 8_000_000
MAX_CULPRITS_TRIED = 8


class LogisticFit(Struct, frozen=True):
    """`covariance` is the inverse of the total information, in the order of `theta.ravel()`.

    It is zero for entries that are not fitted, and None for a penalised, unconverged or very large fit.
    """

    theta: Matrix
    converged: bool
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
    beta = None if start is None else _against_first(problem, rescaled(start, scaling, problem.frame))
    basis = Basis(problem)
    if not penalty.alpha and are_nearly_dependent(problem, sample or batches[0]):
        basis = orthogonal_basis(problem)
        sample, beta = _sample(basis.problem), None
    try:
        solution = minimise(basis.problem, *_start(basis.problem, weights, sample, beta), progress=progress)
        if not solution.converged and not penalty.alpha:
            # Near separation only the few rows in doubt give curvature, and the columns can be dependent on those.
            beta = basis.original(solution.beta)
            basis = orthogonal_basis(problem, beta)
            solution = minimise(basis.problem, basis.own(beta), progress=progress)
    except Unbounded as found:
        raise Separated(_culprits(problem, basis.original(found.direction))) from None
    theta = problem.theta(basis.original(solution.beta))
    if penalty.alpha or not solution.converged or not isinstance(solution.curvature, Held):
        return LogisticFit(theta, solution.converged)
    return LogisticFit(theta, True, _covariance(problem, solution.curvature, basis) / weights.sum())


def _against_first(problem: Problem, beta: Matrix) -> Matrix:
    return beta - beta[:, :1] if problem.classes > 2 and not problem.penalty.alpha else beta


def _sample(problem: Problem) -> Batch | None:
    """Rows enough to find a good start and Hessian, if that is a small share of all and has every class."""
    terms, outputs = problem.shape
    needed = max(5_000, SAMPLE_ROWS_PER_COEFFICIENT * terms * outputs)
    most = min(problem.rows / 4, MAX_SAMPLE_CELLS / terms)
    if needed > most:
        return None
    sample = sample_of(problem.batches, min(max(needed, SAMPLE_SHARE * problem.rows), most) / problem.rows)
    return sample if class_weights(problem.classes, sample)[1].all() else None


def _start(
    problem: Problem, weights: Vector, sample: Batch | None, given: Matrix | None
) -> tuple[Matrix, Curvature | None]:
    """Where to start, and a guess at the Hessian there: the sample's, when every column varies in it."""
    beta = problem.null_beta(weights) if given is None else given
    if sample is None or not (spans := np.ptp(sample.X.bounds(), axis=0)).all():
        return beta, None
    small = replace(problem, batches=HeldBatches([sample]), rows=len(sample.y))
    if not problem.penalty.alpha:
        # A sample can be separated when the whole is not, and a slight ridge keeps its fit finite.
        scaling = replace(problem.scaling, scale=spans)
        small = replace(small, scaling=scaling, penalty=Penalty(0.1 / small.rows))
    if given is None:
        beta = _against_first(problem, minimise(small, beta, tolerance=1e-2).beta)
    return beta, small.curvature_at(beta, np.arange(len(spans)))


def _culprits(problem: Problem, direction: Matrix) -> list[int]:
    """The columns that each separate the classes; or else the strongest few, if they need no help from the others."""
    if (alone := dividing_columns(problem)).any():
        return [int(column) for column in np.flatnonzero(alone)]
    columns = strongest_columns(problem, direction)
    for count in range(2, min(len(columns), MAX_CULPRITS_TRIED + 1)):
        kept, frame = np.sort(columns[:count]), problem.frame
        scaling = replace(frame, centre=frame.centre[kept], scale=frame.scale[kept])
        fewer = replace(problem, batches=Changed(problem.batches, partial(_narrowed, kept)), scaling=scaling)
        try:
            minimise(fewer, np.zeros(fewer.shape), tolerance=1e-3)
        except Unbounded:
            return columns[:count]
    return columns


def _narrowed(columns: Indices, batch: Batch) -> Batch:
    return replace(batch, X=only_columns(batch.X, columns))


def _covariance(problem: Problem, curvature: Held, basis: Basis) -> Matrix:
    free = problem.free.ravel()
    covariance = np.zeros((len(free), len(free)))
    covariance[free[:, None] & free] = curvature.inverse(free).ravel()
    for _ in range(2):
        side = covariance.reshape(problem.shape[0], -1)
        side = rescaled(basis.original(side), problem.frame, problem.scaling)
        covariance = side.reshape(len(free), -1).T
    return covariance
