"""Ordinary and weighted least squares, with R's standard errors."""

import numpy as np

from linserve.model.parts import IntervalModel
from linserve.solvers.least_squares import resolves_residuals
from linserve.terms.notes import Note
from linserve.training.problem import Fit, InverseHessian, Problem

# Residuals under this share of the target's size are rounding error.
ROUNDING = 2e-15


def least_squares(problem: Problem) -> Fit:
    system, found = problem.matrix.system, problem.factorisation
    problem.require_accuracy(lambda: resolves_residuals(system, found.squares))
    weights = np.zeros((len(system.shift), 1))
    weights[:, 0][found.kept] = found.solve()
    has_intercept = system.fixed_intercept is None
    free = len(found.kept) + has_intercept
    left = problem.summary.rows - free
    notes = problem.redundancy_notes(found.redundant)
    if not left:
        notes.append(Note("exact_fit", "There are as many coefficients as rows, so there are no standard errors."))
        return Fit(system.intercept(weights), weights, degrees_of_freedom=0, free=free, notes=notes)

    if found.squares <= ROUNDING**2 * (system.y.dot(system.y) + system.total * system.y_shift**2) and system.y.any():
        message = "The fit is perfect to within rounding, so its standard errors and p-values mean nothing."
        notes.append(Note("perfect_fit", f"{message} Check that no input is computed from the target."))
    centre = system.centre[found.kept]
    centres = centre + system.shift[found.kept]
    deviation = (found.squares / left) ** 0.5
    interval_model = IntervalModel(
        problem.matrix.slots[found.kept], centres, found.inverse, has_intercept / system.total, deviation, left
    )
    root = np.zeros((1 + len(found.kept),) * 2)
    root[0, 0], root[0, 1:], root[1:, 1:] = (
        interval_model.base**0.5,
        -centre @ found.inverse,
        found.inverse,
    )
    return Fit(
        system.intercept(weights),
        weights,
        inverse_hessian=InverseHessian(found.kept, root[:, None]),
        dispersion=found.squares / left,
        degrees_of_freedom=left,
        free=free,
        interval_model=interval_model,
        notes=notes,
    )
