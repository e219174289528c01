"""The metrics of a fit with a quadratic loss on its own rows, as R's summary of lm gives them."""

import math
from typing import Any

from linserve.training.problem import Fit, Problem


def least_squares_metrics(problem: Problem, fit: Fit) -> dict[str, Any]:
    """From the summary alone, with no pass over the rows."""
    system = problem.matrix.system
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
    return metrics | statistics | (_statistics(problem, fit, squares, r2) if fit.interval_model else {})


def _statistics(problem: Problem, fit: Fit, squares: float, r2: float | None) -> dict[str, float | None]:
    system, rows, left = problem.matrix.system, problem.summary.rows, fit.degrees_of_freedom
    slopes = len(problem.factorisation.kept)
    explained = float(system.b.dot(system.b)) - squares
    found: dict[str, float | None] = {"residual_std": (squares / left) ** 0.5}
    if r2 is not None:
        found["adjusted_r2"] = 1 - (1 - r2) * (rows - (system.fixed_intercept != 0)) / left
    if squares > 0:
        found["f_statistic"] = explained / slopes / (squares / left) if slopes else None
        deviance = rows * (math.log(2 * math.pi * squares / rows) + 1) - problem.summary.log_weights
        found["aic"] = deviance + 2 * (rows - left + 1)
    return found
