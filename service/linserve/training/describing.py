"""A fit's coefficients, options and notes, as the card lists them."""

from typing import Any

import msgspec
import numpy as np

from linserve.errors import quoted
from linserve.features.inputs import Vector
from linserve.features.notes import Note
from linserve.model.card import INTERCEPT, Coefficient
from linserve.options import Reading
from linserve.options.parsing import applies
from linserve.solvers.inference import wald
from linserve.training.plan import Plan
from linserve.training.problem import Fit, Problem

CONFIDENCE = 0.95
FEW_VALUES = 10


def coefficients_of(problem: Problem, fit: Fit) -> list[Coefficient]:
    """The intercept, then the terms; with more than two classes, that for each class in turn."""
    plan = problem.plan
    estimates = np.vstack([fit.intercept, fit.weights]) + 0.0
    figures = estimates[None]
    if fit.errors is not None:
        tests = wald(estimates, fit.errors, fit.degrees_of_freedom, plan.options.confidence or CONFIDENCE)
        figures = np.concatenate([[estimates, fit.errors], tests])
    known = figures.astype(object)
    known[~np.isfinite(figures)] = None
    first = 0 if plan.lists_intercept else 1
    terms = [INTERCEPT, *problem.basis.labels][first:]
    labels = plan.target.classes if estimates.shape[1] > 1 and plan.target.classes else [msgspec.UNSET]
    return [
        Coefficient(term, *row, label=label)  # type: ignore[misc]
        for label, rows in zip(labels, known[:, first:].T.tolist(), strict=True)
        for term, row in zip(terms, rows, strict=True)
    ]


def options_of(plan: Plan, fit: Fit, reading: Reading, test_size: float) -> dict[str, Any]:
    """Every option as resolved; None for one that played no part."""
    options = plan.options
    defaults = {"l1_ratio": plan.l1_ratio, "confidence": options.confidence or CONFIDENCE}
    resolved = {
        **msgspec.structs.asdict(options),
        **msgspec.structs.asdict(reading),
        **{name: value for name, value in defaults.items() if applies(name, options, plan.algorithm)},
        "features": [str(term) for term in plan.written],
        "folds": plan.folds if fit.validation else None,
        "test_size": test_size,
        "test_data": None if options.test_data is None else True,
        **fit.resolved,
    }
    return {name: list(value) if isinstance(value, tuple) else value for name, value in resolved.items()}


def fit_notes(problem: Problem, fit: Fit, sampled_targets: Vector, was_auto: bool) -> list[Note]:
    plan, notes = problem.plan, [*problem.plan.target.notes, *fit.notes, *_unused_options(problem.plan, fit)]
    if not fit.converged:
        epochs = fit.resolved.get("epochs")
        how = f"Descent had not converged after {epochs:,} epochs" if epochs else "The solver did not converge"
        way_out = "Run more epochs, or use solver exact." if epochs else "Try a larger alpha, or fewer terms."
        notes.append(Note("not_converged", f"{how}, so the coefficients are not the best fit. {way_out}"))
    target, name = plan.target, quoted(plan.target.name)
    if not problem.basis.system.y.any():
        notes.append(Note("constant_target", f"The target {name} is the same in every row.", target.name))
    elif was_auto and plan.algorithm == "linear" and target.kind is None and not (sampled_targets % 1).any():
        values = len(np.unique(sampled_targets))
        if values <= min(FEW_VALUES, len(sampled_targets) // 2):
            message = f"The target {name} has only {values} values. If they are classes, use algorithm logistic."
            notes.append(Note("few_target_values", message, target.name))
    return notes


def _unused_options(plan: Plan, fit: Fit) -> list[Note]:
    """Options that suit the algorithm, but not this fit's alpha, which the data may have decided."""
    is_penalised = bool(fit.resolved.get("alpha"))
    reasons = {
        "l1_ratio": not is_penalised and "there is no penalty. Set alpha to a number or auto",
        "folds": fit.validation is None and "alpha was not cross-validated. Set alpha to auto",
        "confidence": is_penalised and "a penalised fit has no intervals",
    }
    return [
        Note("option_unused", f"{name} had no effect, because {reason}.")
        for name, reason in reasons.items()
        if reason and getattr(plan.options, name) is not None
    ]
