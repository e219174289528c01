"""A generalised linear model of any family: unpenalised when such a fit exists, and otherwise with a penalty."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid, listed, quoted
from linserve.families import Family
from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import constant_scores, target_sums
from linserve.solvers.newton.fit import fit_glm, fit_null_model
from linserve.solvers.newton.path import Folds, GlmPath
from linserve.solvers.newton.separation import Separated
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import total
from linserve.terms.notes import Note
from linserve.training.design.designer import Designer
from linserve.training.problem import Columns, Fit, InverseHessian, Problem, Underdetermined
from linserve.training.progress import Progress
from linserve.training.validation.choose_alpha import AlphaPath, choose_alpha


def glm(problem: Problem) -> Fit:
    if problem.plan.alpha:
        return _penalised(problem)
    try:
        return _unpenalised(problem)
    except Separated as found:
        culprits = _separating_terms(problem, problem.factorisation.kept[found.columns].tolist())
        cause, column = f"{problem.plan.family.separation} {listed(culprits)}", next(iter(culprits.values()), None)
    except Underdetermined:
        cause, column = "There are more terms than rows", None
    if problem.plan.alpha == 0:
        way_out = "Leave alpha unset to get a cross-validated penalty, or leave those terms out."
        raise Invalid(f"{cause}, so no unpenalised fit exists. {way_out}", "separation", column=column)
    fit = _penalised(problem)
    chosen = f"Cross-validation chose a penalty of alpha {fit.resolved['alpha']:.3g}, which gives no p-values."
    return replace(
        fit, notes=[*fit.notes, Note("separation", f"{cause}, so no unpenalised fit exists. {chosen}", column)]
    )


def checked_batches(problem: Problem, columns: Columns) -> tuple[Batches, Vector]:
    """The fit's batches, and the scores of the best fit with no terms, which must exist.

    Only the stored fit reports a null deviance, so only its scores need to be exact.
    """
    target, batches = problem.plan.target, problem.batches(columns)
    _, weight, exposure, observed = total(batches, partial(target_sums, target.family))
    constant = constant_scores(target.family, exposure, observed)
    if np.isfinite(constant).all():
        is_enough = target.exposure is None or problem.stored is not None
        return batches, constant if is_enough else fit_null_model(batches, target.family)
    if target.classes:
        absent = observed.argmin() if len(observed) > 1 else observed[0] == 0
        raise Invalid(f"Every row of the class {quoted(target.classes[int(absent)])} is held out.", "too_few_rows")
    message = f"{quoted(target.name)} is {observed[0] / weight:g} in every row, so no {target.family.name} fit exists."
    raise Invalid(message, "constant_target", column=target.name)


def _separating_terms(problem: Problem, columns: list[int]) -> dict[str, str]:
    """The labels to blame for a separation, each with its input. `columns` are those that the solver blames.

    A baseline has no column, so the solver blames the other levels for it. A level whose own best constant is
    infinite, since it lacks a class or has only counts of 0, is named instead.
    """
    matrix, encoding = problem.matrix, problem.matrix.encoding
    blamed = matrix.slots[columns].tolist()
    is_level = np.array([term.bases == term.parts for term in encoding.terms])[encoding.term_of]
    if len(slots := is_level.nonzero()[0]):
        batches = problem.make_batches(Designer(encoding, slots, matrix.shift, problem.plan.stand_ins))
        rows, observed = total(batches, partial(_level_sums, problem.plan.family))
        is_finite = np.isfinite(problem.plan.family.start(observed / rows)).all(axis=1)
        if lacking := slots[(rows[:, 0] > 0) & ~is_finite].tolist():
            blamed = [*(slot for slot in blamed if not is_level[slot]), *lacking]
    return {encoding.slot_labels[slot]: encoding.terms[encoding.term_of[slot]].inputs[0] for slot in blamed}


def _level_sums(family: Family, batch: Batch) -> tuple[Matrix, Matrix]:
    return batch.X.transpose_dot(np.ones((len(batch.y), 1))), batch.X.transpose_dot(family.observed(batch.y))


def _unpenalised(problem: Problem) -> Fit:
    columns = problem.factorisation.kept
    batches, constant = checked_batches(problem, columns)
    scaling = problem.scaling(problem.matrix, columns, "standard")
    found = fit_glm(batches, scaling, problem.plan.family, Penalty(), progress=partial(_report_step, problem))
    return Fit(
        *problem.in_data_units(scaling, columns, found.theta),
        converged=found.converged,
        inverse_hessian=None if found.inverse_root is None else _unscaled(scaling, columns, found.inverse_root),
        constant=constant,
        free=(len(columns) + (scaling.fixed_intercept is None)) * max(problem.plan.family.outputs - 1, 1),
        notes=problem.redundancy_notes(problem.factorisation.redundant),
    )


def _penalised(problem: Problem) -> Fit:
    columns, alpha = problem.varying, problem.plan.alpha
    batches, constant = checked_batches(problem, columns)
    scaling = problem.scaling(problem.matrix, columns)
    validation = start = None
    if not isinstance(alpha, float):
        alpha, theta, validation = choose_alpha(_alpha_path(problem, batches, scaling), problem.report)
        start = theta.reshape(1 + len(columns), -1)
    penalty = Penalty(alpha, problem.plan.l1_ratio)
    found = fit_glm(
        batches, scaling, problem.plan.family, penalty, start=start, progress=partial(_report_step, problem)
    )
    return Fit(
        *problem.in_data_units(scaling, columns, found.theta),
        converged=found.converged,
        constant=constant,
        validation=validation,
        notes=problem.constant_notes(),
        resolved={"alpha": alpha},
    )


def _alpha_path(problem: Problem, batches: Batches, scaling: Scaling) -> AlphaPath:
    columns, matrix, plan = problem.varying, problem.matrix, problem.plan
    scalings = [problem.scaling(matrix, columns, rows=problem.summary_of(fold.training)) for fold in problem.folds]
    path = GlmPath(batches, scaling, plan.family, plan.l1_ratio, Folds(problem.folds, problem.split.segment), scalings)
    outputs = [f" ({label})" for label in plan.target.classes or ()] if plan.family.outputs > 1 else [""]
    return AlphaPath(
        path.alphas,
        ((costs[:, None], theta.reshape(-1, 1)) for costs, theta in path),
        path.has_settled,
        [matrix.labels[column] + output for column in columns for output in outputs],
        scaling.scale.repeat(len(outputs)),
        matrix.system.deviations[columns].repeat(len(outputs)),
    )


def _unscaled(scaling: Scaling, columns: Columns, root: Matrix) -> InverseHessian:
    """From the solver's, which is of the scaled coefficients."""
    by_term = root.reshape(1 + len(columns), root.size // (1 + len(columns)))
    intercept, weights = Scaling(scaling.centre, scaling.scale).unscale(by_term)
    return InverseHessian(columns, np.vstack([intercept, weights]).reshape(len(by_term), len(root) // len(by_term), -1))


def _report_step(problem: Problem, steps: int) -> None:
    problem.report(Progress(f"fitting, step {steps}"))
