"""One module per way of fitting. Each takes a `Problem` and gives a `Fit`."""

from linserve.training.fits.deming import deming
from linserve.training.fits.descent import descent
from linserve.training.fits.least_squares import least_squares
from linserve.training.fits.logistic import logistic
from linserve.training.fits.penalised import penalised
from linserve.training.problem import Fit, Problem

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
    return descent(problem, exact) if problem.plan.options.solver == "gradient" else exact(problem)
