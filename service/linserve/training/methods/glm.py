"""A generalised linear model of any family: unpenalised when such a fit exists, and otherwise with a penalty."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector, all_finite
from linserve.errors import Invalid, listed, quoted
from linserve.families import Family
from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import constant_scores, target_sums
from linserve.solvers.newton.fit import GlmFit, fit_glm, fit_null_model, refit_glm
from linserve.solvers.newton.path import Folds, GlmPath
from linserve.solvers.newton.separation import Separated
from linserve.solvers.objective import Penalty, Scaling
from linserve.solvers.passes import only_rows, total
from linserve.terms.notes import Note
from linserve.training.design.batches import TableBatches
from linserve.training.methods.dispersion import with_dispersion
from linserve.training.methods.empty_cells import fit_with_empty_cells
from linserve.training.methods.extreme_levels import ExtremeLevels, extreme_levels, fit_without, level_mask
from linserve.training.problem import Columns, Fit, InverseHessian, Problem, Underdetermined, WarmStart
from linserve.training.validation.choose_alpha import AlphaPath, choose_alpha
from linserve.training.validation.split import Split


def glm(problem: Problem) -> Fit:
    if problem.plan.alpha:
        return _penalised(problem)
    try:
        return _unpenalised(problem)
    except Separated as found:
        extreme = extreme_levels(problem)
        if len(extreme.slots) and problem.plan.alpha is None and (fit_limit := _limit_method(problem)):
            with suppress(Separated, Invalid):
                return fit_limit(extreme, problem, _unpenalised)
        culprits = _separating_terms(problem, problem.factorisation.kept[found.columns].tolist(), extreme)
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


def _limit_method(problem: Problem) -> Callable[[ExtremeLevels, Problem, Callable[[Problem], Fit]], Fit] | None:
    """How to fit the limit that the coefficients have despite extreme levels, or None to take a penalty."""
    if problem.plan.family.outputs == 1:
        return fit_without
    # Descent would never reach an empty cell's limit.
    return fit_with_empty_cells if problem.plan.options.solver == "exact" else None


def checked_batches(problem: Problem, columns: Columns) -> tuple[TableBatches, Vector]:
    """The fit's batches, and their `constant_scores`, without which no fit exists."""
    target, batches = problem.plan.target, problem.batches(columns)
    _, weight, exposure, observed = total(batches, partial(target_sums, target.family))
    constant = constant_scores(target.family, exposure, observed)
    if all_finite(constant):
        return batches, constant
    if target.classes:
        absent = observed.argmin() if len(observed) > 1 else observed[0] == 0
        raise Invalid(f"Every row of the class {quoted(target.classes[int(absent)])} is held out.", "too_few_rows")
    message = f"{quoted(target.name)} is {observed[0] / weight:g} in every row, so no {target.family.name} fit exists."
    raise Invalid(message, "constant_target", column=target.name)


def _separating_terms(problem: Problem, columns: list[int], extreme: ExtremeLevels) -> dict[str, str]:
    """The labels to blame for a separation, each with its input. `columns` are those that the solver blames.

    A baseline has no column, so the solver blames the other levels for it. The extreme levels are named instead.
    """
    encoding, blamed = problem.matrix.encoding, problem.matrix.slots[columns].tolist()
    if len(extreme.slots):
        is_level = level_mask(encoding)
        blamed = [*(slot for slot in blamed if not is_level[slot]), *extreme.slots.tolist()]
    return {encoding.slot_labels[slot]: encoding.terms[encoding.term_of[slot]].inputs[0] for slot in blamed}


def _unpenalised(problem: Problem) -> Fit:
    columns, family = problem.factorisation.kept, problem.plan.family
    scaling = problem.scaling(problem.matrix, columns, "standard")
    batches, found = _solved(problem, columns, scaling, Penalty())
    fit = _fit_of(problem, columns, scaling, batches, found, problem.redundancy_notes(problem.factorisation.redundant))
    free = (len(columns) + (scaling.fixed_intercept is None)) * max(family.outputs - 1, 1) + problem.spent
    inverse_hessian = None if found.inverse_root is None else _unscaled(scaling, columns, found.inverse_root)
    fit = replace(fit, free=free, inverse_hessian=inverse_hessian)
    # The trial fit has no standard errors, so it needs a dispersion only to score extreme levels.
    needs_dispersion = problem.stored is None or problem.spent
    return with_dispersion(problem, fit, batches, scaling.unscale(found.theta)) if needs_dispersion else fit


def _penalised(problem: Problem) -> Fit:
    columns, alpha = problem.varying, problem.plan.alpha
    scaling = problem.scaling(problem.matrix, columns)
    if isinstance(alpha, float):
        batches, found = _solved(problem, columns, scaling, Penalty(alpha, problem.plan.l1_ratio))
        return replace(
            _fit_of(problem, columns, scaling, batches, found, problem.constant_notes()), resolved={"alpha": alpha}
        )
    batches, family = checked_batches(problem, columns)[0], problem.plan.family
    # What an alpha means depends on the family's shape, so a second search uses the shape that the first one led to.
    for _ in range(1 if family.shape is None else 2):
        alpha, theta, validation = choose_alpha(_alpha_path(problem, family, batches, scaling), problem.report)
        penalty, start = Penalty(alpha, problem.plan.l1_ratio), theta.reshape(1 + len(columns), -1)
        found = fit_glm(batches, scaling, family, penalty, start=start, progress=problem.report_step)
        family = found.family
    fit = _fit_of(problem, columns, scaling, batches, found, problem.constant_notes())
    # The trial chooses an alpha of its own, so this fit is no start for it.
    return replace(fit, validation=validation, resolved={"alpha": alpha}, warm_start=None)


def _solved(problem: Problem, columns: Columns, scaling: Scaling, penalty: Penalty) -> tuple[TableBatches, GlmFit]:
    """The batches and their fit. A trial starts from the stored fit, which changes how soon it ends but not where."""
    warm, plan = problem.stored_fit and problem.stored_fit.warm_start, problem.plan
    if warm and np.array_equal(warm.slots, problem.matrix.slots[columns]):
        # Each fit fills gaps with its own means, so only without gaps are their batches the same.
        batches = problem.batches(columns) if plan.gapped else warm.batches.changed(partial(_training, problem.split))
        if found := refit_glm(batches, scaling, penalty, warm.fit):
            return batches, found
    batches = checked_batches(problem, columns)[0]
    return batches, fit_glm(batches, scaling, plan.family, penalty, progress=problem.report_step)


def _training(split: Split, batch: Batch) -> Batch:
    return only_rows(batch, ~split.held_out(batch))


def _fit_of(
    problem: Problem, columns: Columns, scaling: Scaling, batches: TableBatches, found: GlmFit, notes: list[Note]
) -> Fit:
    target = problem.plan.target
    if found.has_infinite_shape:
        notes = [*notes, Note("infinite_shape", f"{quoted(target.name)} {found.family.infinite_shape}", target.name)]
    return Fit(
        *problem.in_data_units(scaling, columns, found.theta),
        converged=found.converged,
        family=found.family,
        constant=fit_null_model(batches, found.family, has_offset=target.exposure is not None),
        notes=notes,
        warm_start=WarmStart(problem.matrix.slots[columns], batches, found) if found.solution else None,
    )


def _alpha_path(problem: Problem, family: Family, batches: Batches, scaling: Scaling) -> AlphaPath:
    columns, matrix, plan = problem.varying, problem.matrix, problem.plan
    scalings = [problem.scaling(matrix, columns, rows=problem.summary_of(fold.training)) for fold in problem.folds]
    path = GlmPath(batches, scaling, family, plan.l1_ratio, Folds(problem.folds, problem.split.segment), scalings)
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
    """The inverse Hessian in the batches' units, from the solver's root for the scaled coefficients."""
    by_term = root.reshape(1 + len(columns), root.size // (1 + len(columns)))
    intercept, weights = Scaling(scaling.centre, scaling.scale).unscale(by_term)
    stacked = np.concatenate([intercept[None], weights])
    return InverseHessian(columns, stacked.reshape(len(by_term), len(root) // len(by_term), -1))
