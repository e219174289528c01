"""A fit's coefficients, options and notes, as the card lists them."""

import math
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np

from linserve.arrays import Matrix, Vector, all_finite
from linserve.errors import quoted
from linserve.model.card import INTERCEPT, Coefficient
from linserve.options import Options, Reading, fields_of
from linserve.options.parsing import APPLIES_TO, COLUMN_LISTS, applies
from linserve.solvers.inference import wald
from linserve.terms.notes import Note
from linserve.training.classes import positive_label
from linserve.training.like.options import inheritable
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit, Problem

CONFIDENCE = 0.95
FEW_VALUES = 10
LIST_OPTIONS = [name for name, field in fields_of(Options).items() if field.is_list]


def coefficients_of(problem: Problem, fit: Fit) -> list[Coefficient]:
    """The intercept, then the terms; with more than two classes, that for each class in turn."""
    first = 0 if problem.plan.lists_intercept else 1
    terms, estimates = (
        [INTERCEPT, *problem.matrix.labels][first:],
        np.concatenate([fit.intercept[None], fit.weights])[first:],
    )
    errors = None if fit.errors is None else fit.errors[first:]
    freedom = fit.std_errors.degrees_of_freedom if fit.std_errors else None
    return listed_coefficients(problem.plan, terms, estimates, errors, math.inf if freedom is None else freedom)


def listed_coefficients(
    plan: Plan, terms: list[str], by_term: Matrix, errors: Matrix | None, degrees_of_freedom: float
) -> list[Coefficient]:
    """`by_term` holds the estimates, and `errors` their standard errors, as (terms, outputs)."""
    estimates, outputs = by_term.T.ravel() + 0.0, by_term.shape[1]
    statistics: list[Any] = [repeat(None)] * 5
    if errors is not None:
        figures = wald(estimates, errors.T.ravel(), degrees_of_freedom, plan.options.confidence or CONFIDENCE)
        statistics = figures.tolist()
        if not all_finite(figures):
            statistics = [[figure if math.isfinite(figure) else None for figure in row] for row in statistics]
    classes = plan.target.classes if outputs > 1 and plan.target.classes else [msgspec.UNSET]
    labels = chain.from_iterable(map(repeat, classes, repeat(len(terms))))
    return list(map(Coefficient, terms * outputs, estimates.tolist(), *statistics, labels))


def options_of(plan: Plan, fit: Fit, reading: Reading, test_size: float) -> dict[str, Any]:
    """Every option as resolved; None for one that played no part."""
    options = plan.options
    defaults = {"l1_ratio": plan.l1_ratio, "confidence": options.confidence or CONFIDENCE}
    # An option sets the family's field that has its name.
    defaults |= {name: value for name, value in msgspec.structs.asdict(plan.family).items() if name in APPLIES_TO}
    found = msgspec.structs.asdict(options)
    found |= msgspec.structs.asdict(reading)
    for name in LIST_OPTIONS:
        if type(found[name]) is tuple:
            found[name] = list(found[name])
    found |= {name: value for name, value in defaults.items() if applies(name, options, plan.algorithm)}
    found |= {
        "features": list(map(str, plan.written) if plan.encoding.compound else plan.encoding.slot_labels),
        "folds": plan.folds if fit.validation else None,
        "positive": positive_label(plan.target),
        "test_size": test_size,
        "test_data": None if options.test_data is None else True,
        **fit.resolved,
    }
    return found


def given_options_of(given: Options, plan: Plan) -> dict[str, Any]:
    """What `like` inherits. A list of columns can be split only beside a header, so the plan's lists are kept.

    A threshold keeps the class that it refers to, even if that is not the rare one in a later table.
    """
    positive = given.positive if given.threshold is None else positive_label(plan.target)
    lists = {name: getattr(plan.options, name) for name in COLUMN_LISTS if name != "features"}
    return inheritable(msgspec.structs.replace(given, positive=positive, **lists))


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
