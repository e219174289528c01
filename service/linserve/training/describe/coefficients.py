"""A fit's coefficients with their statistics, as the card lists them."""

import math
from itertools import chain, repeat
from typing import Any

import msgspec
import numpy as np

from linserve.arrays import Matrix, all_finite
from linserve.model.card import INTERCEPT, Coefficient
from linserve.solvers.inference import wald
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit, Problem

CONFIDENCE = 0.95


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
