"""The metrics of a fit on its own rows, as R's summaries give them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve.training.problem import Fit, Problem
from linserve.training.validation.metrics import Tally, confusion_of


def regression_metrics(problem: Problem, fit: Fit) -> dict[str, Any]:
    """From the summary alone, with no pass over the rows."""
    system = problem.basis.system
    is_least_squares = fit.free is not None
    if is_least_squares and problem.plan.options.solver == "exact":
        squares = float(problem.factorisation.squares)
    else:
        squares = system.squares(float(fit.intercept[0]), fit.weights[:, 0])
    r2 = 1 - squares / system.total_squares if system.total_squares else None
    metrics = {"r2": r2, "rmse": (squares / system.total) ** 0.5, "cost": squares / (2 * system.total)}
    if not is_least_squares:
        return metrics
    statistics = dict.fromkeys(("adjusted_r2", "residual_std", "f_statistic", "aic"))
    return metrics | statistics | (_statistics(problem, fit, squares, r2) if fit.spread else {})


def _statistics(problem: Problem, fit: Fit, squares: float, r2: float | None) -> dict[str, float | None]:
    system, rows, left = problem.basis.system, problem.summary.rows, fit.degrees_of_freedom
    slopes = len(problem.factorisation.kept)
    explained = float(system.b @ system.b) - squares
    found: dict[str, float | None] = {"residual_std": (squares / left) ** 0.5}
    if r2 is not None:
        found["adjusted_r2"] = 1 - (1 - r2) * (rows - (system.fixed_intercept != 0)) / left
    if squares > 0:
        found["f_statistic"] = explained / slopes / (squares / left) if slopes else None
        deviance = rows * (math.log(2 * math.pi * squares / rows) + 1) - problem.summary.log_weights
        found["aic"] = deviance + 2 * (rows - left + 1)
    return found


def classifier_metrics(problem: Problem, fit: Fit, tallies: Sequence[Tally]) -> dict[str, Any]:
    confusion, fixed = confusion_of(tallies), problem.plan.fixed_intercept
    actual = confusion.sum(axis=1)
    if fixed is None:
        null = np.log(actual / actual.sum())
    else:
        scores = np.append(np.zeros(len(actual) - 1), fixed)
        null = scores - np.logaddexp.reduce(scores)
    loss = sum(tally.loss for tally in tallies)
    return {
        "accuracy": float(confusion.trace() / actual.sum()),
        "cost": float(loss / actual.sum()),
        "deviance": 2 * loss,
        "null_deviance": float(-2 * actual @ null),
        "aic": 2 * loss + 2 * fit.free if fit.free is not None and fit.converged else None,
    }
