"""Standard errors. To add an estimator, write its module, and name it in ESTIMATORS and in the option `std_errors`."""

import math

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Matrix, all_finite
from linserve.errors import listed
from linserve.model.card import INTERCEPT
from linserve.model.methods_used import StdErrors
from linserve.model.metric_names import finite
from linserve.options.parsing import applies
from linserve.terms.notes import Note
from linserve.training.covariance.classical import classical
from linserve.training.covariance.clustered import clustered
from linserve.training.covariance.estimator import Estimator, Meat
from linserve.training.covariance.heteroskedastic import hc1, hc3
from linserve.training.covariance.scores import rows_and_freedom
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit, InverseHessian, Problem

ESTIMATORS: dict[str, Estimator] = {estimator.__name__: estimator for estimator in (classical, hc1, hc3, clustered)}
# An error under this share of the classical one is 0 but for rounding, and so is a correlation under it.
ROUNDING = 1e-6


def with_std_errors(problem: Problem, fit: Fit, is_append: bool) -> Fit:
    """The fit with its `errors`, and `std_errors` to say which they are."""
    plan, freedom, inverse = problem.plan, fit.degrees_of_freedom, fit.inverse_hessian
    if inverse is None:
        return fit if fit.errors is None else replace(fit, std_errors=StdErrors(fit.errors_by, finite(freedom)))
    kind = _kind(plan)
    if is_append and kind != "classical":
        message = (
            f"There are no standard errors, because {kind} ones need the earlier rows, which append does not keep."
        )
        return replace(fit, notes=[*fit.notes, Note("no_std_errors", f"{message} Train again on all the rows.")])
    if kind != "classical" and rows_and_freedom(problem, fit)[1] < 1:
        message = f"There are as many coefficients as rows, so there are no {kind} standard errors."
        return replace(fit, notes=[*fit.notes, Note("no_std_errors", message)])
    meat = ESTIMATORS[kind](problem, fit.limit or fit)
    notes = [*fit.notes, *meat.notes]
    if meat.clusters == 1:
        return replace(fit, notes=notes)
    if meat.clusters and math.isfinite(freedom):
        freedom = meat.clusters - 1
    is_estimated = np.logical_or.reduce(inverse.root, axis=2)
    if plan.fixed_intercept is not None:
        is_estimated[0] = False
    if fit.limit:
        is_estimated[0] &= fit.intercept == fit.limit.intercept
        is_estimated[1:] &= (fit.weights == fit.limit.weights)[inverse.columns]
    found = _errors(_at_zero(problem, inverse), meat, fit.dispersion)
    if not all_finite(found):
        is_lacking = (is_estimated & np.isnan(found)).any(axis=1)
        notes += _lacking(problem, kind, np.append(0, 1 + inverse.columns)[is_lacking].tolist())
    errors = np.where(is_estimated, found, np.nan)
    if len(inverse.columns) < len(fit.weights):
        fitted, errors = errors, np.full((1 + len(fit.weights), fit.weights.shape[1]), np.nan)
        errors[0], errors[1 + inverse.columns] = fitted[0], fitted[1:]
    return replace(
        fit,
        errors=errors,
        std_errors=StdErrors(kind, finite(freedom), plan.options.group_by if meat.clusters else None, meat.clusters),
        notes=notes,
        resolved=fit.resolved | {"std_errors": kind},
    )


def _kind(plan: Plan) -> str:
    is_clustered = plan.options.group_by and applies("std_errors", plan.options, plan.algorithm)
    return plan.options.std_errors or ("clustered" if is_clustered else "classical")


def _at_zero(problem: Problem, inverse: InverseHessian) -> NDArray[np.float64]:
    """The root of the inverse Hessian, with the intercept taken where every column is 0."""
    root = inverse.root.copy()
    root[0] -= problem.matrix.system.shift[inverse.columns] @ root[1:].swapaxes(0, 1)
    return root


def _errors(bread: NDArray[np.float64], meat: Meat, dispersion: float) -> Matrix:
    """The sandwich's standard errors, with NaN where the rows give no estimate."""
    unscaled: Matrix = np.sqrt(np.vecdot(bread, bread))
    if isinstance(meat.root, float):
        return unscaled * meat.root
    errors = _lengths(bread, meat.root)
    is_lacking = errors < ROUNDING * math.sqrt(dispersion) * unscaled
    if meat.unknown is not None:
        is_lacking |= _lengths(bread, meat.unknown) > ROUNDING * unscaled
    return np.where(is_lacking, np.nan, errors)


def _lengths(bread: NDArray[np.float64], rows: Matrix) -> Matrix:
    product = bread.reshape(bread.shape[0] * bread.shape[1], -1) @ rows.T
    lengths: Matrix = np.sqrt(np.vecdot(product, product)).reshape(bread.shape[:2])
    return lengths


def _lacking(problem: Problem, kind: str, places: list[int]) -> list[Note]:
    if not places:
        return []
    labels = [INTERCEPT, *problem.matrix.labels]
    message = (
        f"There is no {kind} standard error for {listed(labels[place] for place in places)}, because the rows or "
        "groups that decide the estimate are fitted exactly, as a row with a leverage of 1 is."
    )
    return [Note("no_std_errors", message)]
