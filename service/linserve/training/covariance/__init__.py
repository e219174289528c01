"""Standard errors. Each estimator of the covariance takes a problem and its unpenalised fit."""

import numpy as np

from linserve.arrays import Matrix
from linserve.training.covariance.classical import classical
from linserve.training.problem import Fit, Problem


def standard_errors(problem: Problem, fit: Fit) -> Matrix | None:
    """A row for the intercept and for each estimated slot, in the data's units. NaN where there is none."""
    if fit.inverse_hessian is None:
        return fit.errors
    columns, root = fit.inverse_hessian.columns, classical(problem, fit)
    errors = np.zeros((1 + len(fit.weights), fit.weights.shape[1]))
    errors[1 + columns] = np.sqrt(np.vecdot(root[1:], root[1:]))
    if problem.plan.fixed_intercept is None:
        at_zero = root[0] - np.einsum("j,jkr->kr", problem.matrix.system.shift[columns], root[1:])
        errors[0] = np.sqrt(np.vecdot(at_zero, at_zero))
    is_estimated = np.zeros(errors.shape, bool)
    is_estimated[np.append(0, 1 + columns)] = fit.inverse_hessian.root.any(axis=2)
    is_estimated[0] &= problem.plan.fixed_intercept is None
    return np.where(is_estimated, errors, np.nan)
