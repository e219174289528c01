"""One module per way of fitting. Each takes a `Problem` and gives a `Fit`."""

import numpy as np

from linserve.errors import Invalid
from linserve.solvers.least_squares import resolves_residuals
from linserve.training.methods.deming import deming
from linserve.training.methods.descent import descent
from linserve.training.methods.least_squares import least_squares
from linserve.training.methods.logistic import logistic
from linserve.training.methods.penalised import penalised
from linserve.training.problem import Fit, Problem

OVERFLOW = "The numbers in this fit overflow. Use units, and options, of a more ordinary size."
EXACT = {
    "linear": least_squares,
    "ridge": penalised,
    "lasso": penalised,
    "elastic_net": penalised,
    "deming": deming,
    "logistic": logistic,
}


def fit(problem: Problem) -> Fit:
    exact = EXACT[problem.plan.algorithm]
    # An overflow on the way is either mended by the solver or shows in its answer.
    try:
        with np.errstate(all="ignore"):
            found = descent(problem, exact) if problem.plan.options.solver == "gradient" else exact(problem)
    except np.linalg.LinAlgError as error:
        raise Invalid(OVERFLOW, "overflow") from error
    if not np.isfinite(np.concatenate([found.intercept[None], found.weights])).all():
        raise Invalid(OVERFLOW, "overflow")
    if problem.can_refine and problem.plan.target.classes is None and problem.stored is None:
        system, line = problem.basis.system, (float(found.intercept[0]), found.weights[:, 0])
        problem.require_accuracy(lambda: resolves_residuals(system, system.squares(*line)))
    return found
