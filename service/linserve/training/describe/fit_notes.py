"""The notes on a fit's convergence, its target and the options that had no effect."""

import numpy as np

from linserve.arrays import Vector
from linserve.errors import quoted
from linserve.terms.notes import Note
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit

FEW_VALUES = 10


def fit_notes(plan: Plan, fit: Fit, is_constant: bool, sampled_targets: Vector, was_auto: bool) -> list[Note]:
    """`is_constant` says that the target is the same in every row."""
    notes = [*plan.target.notes, *fit.notes, *_unused_options(plan, fit)]
    if not fit.converged:
        epochs = fit.resolved.get("epochs")
        how = f"Descent had not converged after {epochs:,} epochs" if epochs else "The solver did not converge"
        way_out = "Run more epochs, or use solver exact." if epochs else "Try a larger alpha, or fewer terms."
        notes.append(Note("not_converged", f"{how}, so the coefficients are not the best fit. {way_out}"))
    target = plan.target
    if is_constant:
        message = f"The target {quoted(target.name)} is the same in every row."
        notes.append(Note("constant_target", message, target.name))
    elif was_auto and plan.family.is_quadratic and target.kind is None and not _has_fractions(sampled_targets):
        values = len(np.unique(sampled_targets))
        if values <= min(FEW_VALUES, len(sampled_targets) // 2):
            way_out = "If they are classes, use algorithm logistic."
            message = f"The target {quoted(target.name)} has only {values} values. {way_out}"
            notes.append(Note("few_target_values", message, target.name))
    return notes


def _has_fractions(values: Vector) -> bool:
    return bool(np.count_nonzero(np.rint(values) != values))


def _unused_options(plan: Plan, fit: Fit) -> list[Note]:
    """Options that suit the algorithm, but not this fit's alpha, which the data may have decided."""
    options, is_penalised = plan.options, bool(fit.resolved.get("alpha"))
    if (options.l1_ratio, options.folds, options.confidence, options.std_errors) == (None,) * 4:
        return []
    reasons = {
        "l1_ratio": not is_penalised and "there is no penalty. Set alpha to a number or auto",
        "folds": fit.validation is None and "alpha was not cross-validated. Set alpha to auto",
        "confidence": is_penalised and "a penalised fit has no intervals",
        "std_errors": is_penalised and "a penalised fit has no standard errors",
    }
    return [
        Note("option_unused", f"{name} had no effect, because {reason}.")
        for name, reason in reasons.items()
        if reason and getattr(options, name) is not None
    ]
