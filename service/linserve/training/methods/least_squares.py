"""Ordinary and weighted least squares, with R's standard errors."""

import numpy as np

from linserve.model.parts import Spread
from linserve.solvers.least_squares import resolves_residuals
from linserve.solvers.system import norms
from linserve.terms.notes import Note
from linserve.training.problem import Fit, Problem

# Residuals under this share of the target's size are rounding error.
ROUNDING = 2e-15


def least_squares(problem: Problem) -> Fit:
    system, found = problem.basis.system, problem.factorisation
    problem.require_accuracy(lambda: resolves_residuals(system, found.squares))
    weights = np.zeros((len(system.shift), 1))
    weights[found.kept, 0] = found.solve()
    has_intercept = system.fixed_intercept is None
    free = len(found.kept) + has_intercept
    left = problem.summary.rows - free
    notes = problem.redundancy_notes(found.redundant)
    if not left:
        notes.append(Note("exact_fit", "There are as many coefficients as rows, so there are no standard errors."))
        return Fit(system.intercept(weights), weights, degrees_of_freedom=0, free=free, notes=notes)

    if found.squares <= ROUNDING**2 * (system.y @ system.y + system.total * system.y_shift**2) and system.y.any():
        message = "The fit is perfect to within rounding, so its standard errors and p-values mean nothing."
        notes.append(Note("perfect_fit", f"{message} Check that no input is computed from the target."))
    centres = (system.centre + system.shift)[found.kept]
    deviation = (found.squares / left) ** 0.5
    spread = Spread(
        problem.basis.slots[found.kept], centres, found.inverse, has_intercept / system.total, deviation, left
    )
    errors = np.full((1 + len(weights), 1), np.nan)
    errors[1 + found.kept, 0] = deviation * norms(found.inverse.T)
    if has_intercept:
        at_zero = centres @ found.inverse
        errors[0] = deviation * (spread.base + at_zero @ at_zero) ** 0.5
    return Fit(
        system.intercept(weights),
        weights,
        errors=errors,
        degrees_of_freedom=left,
        free=free,
        spread=spread,
        notes=notes,
    )
