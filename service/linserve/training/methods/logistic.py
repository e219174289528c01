"""Logistic regression: unpenalised when such a fit exists, and otherwise with a penalty."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.errors import Invalid, listed, quoted
from linserve.model.card import Validation
from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import class_weights
from linserve.solvers.newton.fit import fit_logistic
from linserve.solvers.newton.path import ALPHAS, cross_validate_logistic
from linserve.solvers.newton.separation import Separated
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import total
from linserve.terms.inputs import Matrix
from linserve.terms.notes import Note
from linserve.training.design.designer import Designer
from linserve.training.design.rows import responses
from linserve.training.problem import Columns, Fit, Problem, Underdetermined
from linserve.training.progress import Progress
from linserve.training.validation.choose_alpha import best_of, validation_of


def logistic(problem: Problem) -> Fit:
    if problem.plan.alpha:
        return _penalised(problem)
    try:
        return _unpenalised(problem)
    except Separated as found:
        culprits = _separating_terms(problem, problem.factorisation.kept[found.columns].tolist())
        cause, column = f"The classes are separated by {listed(culprits)}", next(iter(culprits.values()), None)
    except Underdetermined:
        cause, column = "With more terms than rows, the classes can always be separated", None
    if problem.plan.alpha == 0:
        way_out = "Leave alpha unset to get a cross-validated penalty, or leave those terms out."
        raise Invalid(f"{cause}, so no unpenalised fit exists. {way_out}", "separation", column=column)
    fit = _penalised(problem)
    chosen = f"Cross-validation chose a penalty of alpha {fit.resolved['alpha']:.3g}, which gives no p-values."
    return replace(
        fit, notes=[*fit.notes, Note("separation", f"{cause}, so no unpenalised fit exists. {chosen}", column)]
    )


def classified_batches(problem: Problem, columns: Columns) -> tuple[Batches, int]:
    """The fit's batches and its count of classes, each of which must occur in them."""
    classes, batches = problem.plan.target.classes, problem.batches(columns)
    assert classes is not None
    if problem.stored is not None:
        weights = total(batches, partial(class_weights, len(classes)))[1]
        if not weights.all():
            raise Invalid(f"Every row of the class {quoted(classes[weights.argmin()])} is held out.", "too_few_rows")
    return batches, len(classes)


def _separating_terms(problem: Problem, columns: list[int]) -> dict[str, str]:
    """The labels to blame for a separation, each with its input. `columns` are those that the solver blames.

    A baseline has no column, so the solver blames the other levels for it. A level that lacks a class is named instead.
    """
    basis, encoding = problem.basis, problem.basis.encoding
    blamed = basis.slots[columns].tolist()
    is_level = np.array([not term.factors for term in encoding.terms])[encoding.term_of]
    if len(slots := is_level.nonzero()[0]):
        batches = problem.make_batches(Designer(encoding, slots, basis.shift, problem.plan.stand_ins))
        (counts,) = total(batches, partial(_class_counts, problem.plan.target.count or 0))
        if lacking := slots[counts.any(axis=1) & ~counts.all(axis=1)].tolist():
            blamed = [*(slot for slot in blamed if not is_level[slot]), *lacking]
    return {encoding.slot_labels[slot]: encoding.terms[encoding.term_of[slot]].inputs[0] for slot in blamed}


def _class_counts(classes: int, batch: Batch) -> tuple[Matrix]:
    return (batch.X.transpose_dot(responses(batch.y, np.arange(float(classes)))),)


def _unpenalised(problem: Problem) -> Fit:
    columns = problem.factorisation.kept
    batches, classes = classified_batches(problem, columns)
    scaling = problem.scaling(problem.basis, columns, "standard")
    found = fit_logistic(batches, scaling, classes, Penalty(), progress=partial(_report_step, problem))
    return Fit(
        *problem.in_data_units(scaling, columns, found.theta),
        converged=found.converged,
        errors=None if found.covariance is None else _errors(problem, scaling, columns, found.covariance),
        free=(len(columns) + (scaling.fixed_intercept is None)) * (classes - 1),
        notes=problem.redundancy_notes(problem.factorisation.redundant),
    )


def _penalised(problem: Problem) -> Fit:
    columns, alpha = problem.varying, problem.plan.alpha
    batches, classes = classified_batches(problem, columns)
    scaling = problem.scaling(problem.basis, columns)
    validation = start = None
    if not isinstance(alpha, float):
        alpha, start, validation = _cross_validate(problem, batches, scaling, classes)
    penalty = Penalty(alpha, problem.plan.l1_ratio)
    found = fit_logistic(batches, scaling, classes, penalty, start=start, progress=partial(_report_step, problem))
    return Fit(
        *problem.in_data_units(scaling, columns, found.theta),
        converged=found.converged,
        validation=validation,
        notes=problem.constant_notes(),
        resolved={"alpha": alpha},
    )


def _cross_validate(
    problem: Problem, batches: Batches, scaling: Scaling, classes: int
) -> tuple[float, Matrix, Validation]:
    columns, basis = problem.varying, problem.basis
    scalings = {fold: problem.scaling(basis, columns, rows=others) for fold, others in problem.without_each_fold()}
    curve = cross_validate_logistic(
        batches,
        lambda fold: scalings[fold],
        scaling,
        classes,
        problem.plan.l1_ratio,
        problem.split.fold,
        problem.split.folds,
        lambda done: problem.report(Progress("choosing alpha", done / ALPHAS)),
    )
    best = best_of(curve.costs)
    path = (curve.thetas[:, 1:] / scaling.scale[:, None]).reshape(len(curve.alphas), -1).T
    outputs = [f" ({label})" for label in problem.plan.target.classes or ()] if classes > 2 else [""]
    labels = [basis.labels[column] + output for column in columns for output in outputs]
    deviations = basis.system.deviations[columns].repeat(len(outputs))
    return (
        float(curve.alphas[best]),
        curve.thetas[best],
        validation_of(curve.alphas, curve.costs, labels, path, deviations),
    )


def _errors(problem: Problem, scaling: Scaling, columns: Columns, covariance: Matrix) -> Matrix:
    """Standard errors in the data's units, from the covariance of the scaled coefficients."""
    size = 1 + len(columns)
    outputs = len(covariance) // size
    at_zero = np.append(1.0, -(scaling.centre + problem.basis.system.shift[columns]) / scaling.scale)
    variances = np.zeros((1 + len(problem.basis.slots), outputs))
    for output in range(outputs):
        own = covariance[output::outputs, output::outputs]
        variances[0, output] = at_zero @ own @ at_zero
        variances[1 + columns, output] = own.diagonal()[1:] / np.square(scaling.scale)
    return np.sqrt(np.where(variances > 0, variances, np.nan))


def _report_step(problem: Problem, steps: int) -> None:
    problem.report(Progress(f"fitting, step {steps}"))
