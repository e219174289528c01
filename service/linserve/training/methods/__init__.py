"""One module per way of fitting. Each takes a `Problem` and gives a `Fit`, and an algorithm names one in METHODS."""

import math
from collections.abc import Callable

import numpy as np

from linserve.arrays import all_finite
from linserve.errors import Invalid
from linserve.options import ALGORITHMS
from linserve.solvers.least_squares import resolves_residuals
from linserve.training.methods.deming import deming
from linserve.training.methods.descent import descent
from linserve.training.methods.glm import glm
from linserve.training.methods.least_squares import least_squares
from linserve.training.methods.penalised import penalised
from linserve.training.methods.robust import huber, quantile
from linserve.training.problem import Fit, Problem

Method = Callable[[Problem], Fit]

METHODS: dict[str, Method] = {
    method.__name__: method for method in (least_squares, penalised, deming, glm, quantile, huber)
}
OVERFLOW = "The numbers in this fit overflow. Use units, and options, of a more ordinary size."


@np.errstate(all="ignore")
def fit(problem: Problem) -> Fit:
    """The fit by the plan's method. An overflow on the way is either mended by the solver or shows in its answer."""
    exact = METHODS[ALGORITHMS[problem.plan.algorithm].method]
    try:
        found = descent(problem, exact) if problem.plan.options.solver == "gradient" else exact(problem)
    except np.linalg.LinAlgError as error:
        raise Invalid(OVERFLOW, "overflow") from error
    if not (all(map(math.isfinite, found.intercept.tolist())) and all_finite(found.weights)):
        raise Invalid(OVERFLOW, "overflow")
    if problem.can_refine and problem.plan.family.is_quadratic and problem.stored is None:
        system, line = problem.matrix.system, (float(found.intercept[0]), found.weights[:, 0])
        problem.require_accuracy(lambda: resolves_residuals(system, system.squares(*line)))
    return found
