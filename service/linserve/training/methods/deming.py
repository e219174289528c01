"""Deming regression, with jackknife errors on n - 2 degrees of freedom."""

import numpy as np

from linserve.errors import Invalid, quoted
from linserve.solvers.deming import fit_deming
from linserve.training.problem import Fit, Problem


def deming(problem: Problem) -> Fit:
    if not len(problem.varying):
        raise Invalid(f"{quoted(problem.matrix.labels[0])} is constant, so a line has no slope.", "undefined_slope")
    ratio = problem.plan.options.variance_ratio or 1.0
    line = fit_deming(problem.batches(problem.varying), ratio, float(problem.matrix.shift[0]))
    return Fit(
        np.array([line.intercept]),
        np.array([[line.slope]]),
        errors=np.array([[line.intercept_error], [line.slope_error]], float),
        errors_by="jackknife",
        degrees_of_freedom=problem.summary.rows - 2,
        resolved={"variance_ratio": ratio},
    )
