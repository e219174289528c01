"""Quantile regression, as R's quantreg fits it, and Huber's, as MASS does."""

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.families.huber import Huber
from linserve.families.quantile import Quantile
from linserve.solvers.design import Batch, Batches
from linserve.solvers.passes import sample_of, weights_of
from linserve.solvers.robust.huber import TUNING, fit_huber, refit_huber
from linserve.solvers.robust.quantile import fit_quantile, kernel_covariance, sample_share
from linserve.solvers.robust.whitening import Whitening
from linserve.terms.notes import Note
from linserve.training.problem import Fit, Problem

# Fewer rows than this beyond the fit, for each coefficient, leave a quantile poorly known.
FEWEST_BEYOND = 2
# A scale under this share of the target's spread means that most rows are fitted exactly.
COLLAPSED_SCALE = 1e-6


def quantile(problem: Problem) -> Fit:
    family, rows = problem.plan.family, problem.summary.rows
    assert isinstance(family, Quantile)
    batches, sample, whitening = _prepared(problem)
    level, covariance = family.quantile, None
    start = _stored_theta(problem, whitening, sample)
    theta, converged = fit_quantile(batches, whitening, sample, rows, level, problem.report_step, start)
    if problem.stored is None:
        covariance = kernel_covariance(batches, whitening, theta, sample, rows, level)
    fit = _fit(problem, whitening, theta, covariance, converged)
    constant = family.best_constant(sample.y, weights_of(sample))
    fit = replace(fit, constant=constant, errors_by="kernel")
    beyond = rows * min(level, 1 - level)
    if beyond >= FEWEST_BEYOND * whitening.width:
        return fit
    message = (
        f"Only about {beyond:.3g} of {rows:,} rows lie beyond the {level:g} quantile, for {whitening.width:,} "
        "coefficients, so new rows will pass it more often than it says. Use more rows or fewer terms."
    )
    return replace(fit, notes=[*fit.notes, Note("few_rows_beyond_quantile", message)])


def huber(problem: Problem) -> Fit:
    family = problem.plan.family
    assert isinstance(family, Huber)
    batches, sample, whitening = _prepared(problem)
    rows, weight = problem.summary.rows, problem.matrix.system.total
    start = _stored_theta(problem, whitening, sample)
    near = None if start is None else refit_huber(batches, whitening, rows, weight, start)
    theta, scale, covariance, converged = near or fit_huber(batches, whitening, rows, weight, problem.report_step)
    has_collapsed = scale < COLLAPSED_SCALE * whitening.spread
    fit = _fit(problem, whitening, theta, None if has_collapsed else covariance, converged)
    family = replace(family, cutoff=TUNING * scale)
    fit = replace(fit, family=family, constant=family.best_constant(sample.y, weights_of(sample)))
    if not has_collapsed:
        return fit
    message = "At least half of the rows are fitted exactly, so the rest count as outliers and there are no p-values."
    return replace(fit, notes=[*fit.notes, Note("exact_fit", message)])


def _prepared(problem: Problem) -> tuple[Batches, Batch, Whitening]:
    found, system = problem.factorisation, problem.matrix.system
    batches = problem.batches(found.kept)
    sample = sample_of(batches, sample_share(problem.summary.rows, len(found.kept)))
    R = found.R / system.total**0.5
    return batches, sample, Whitening.of(sample, R, system.centre[found.kept], system.fixed_intercept)


def _stored_theta(problem: Problem, whitening: Whitening, sample: Batch) -> Vector | None:
    """The stored fit in a trial's coordinates. It is a start only where the rows are many, so that the two are near."""
    stored, matrix = problem.stored_fit, problem.matrix
    if stored is None or problem.stored is None or len(sample.y) == problem.summary.rows:
        return None
    if not np.array_equal(problem.stored.slots, matrix.slots):
        return None
    weights = stored.weights[:, 0]
    intercept = float(stored.intercept[0] + matrix.system.shift @ weights)
    return whitening.theta(intercept, weights[problem.factorisation.kept])


def _fit(problem: Problem, whitening: Whitening, theta: Vector, covariance: Matrix | None, converged: bool) -> Fit:
    """The estimates and their standard errors, in the data's units."""
    found, system = problem.factorisation, problem.matrix.system
    basis = np.zeros((1 + len(system.shift), whitening.width))
    basis[1 + found.kept] = whitening.basis[1:]
    if whitening.has_intercept:
        basis[0] = whitening.basis[0] - system.shift @ basis[1:]
    estimates, errors = (basis @ theta)[:, None], None
    if covariance is not None:
        errors = np.where(basis.any(axis=1), np.sqrt(np.vecdot(basis @ covariance, basis)), np.nan)[:, None]
    return Fit(
        estimates[0] + whitening.offset,
        estimates[1:],
        converged,
        errors=errors,
        degrees_of_freedom=problem.summary.rows - whitening.width,
        free=whitening.width,
        notes=problem.redundancy_notes(found.redundant),
    )
