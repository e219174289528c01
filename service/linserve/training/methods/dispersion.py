"""A GLM's dispersion, from its Pearson residuals as in R's summary.glm."""

from functools import partial

import numpy as np
import scipy
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.errors import quoted
from linserve.families import Family
from linserve.solvers.design import Batch, Batches
from linserve.solvers.losses import batch_scores
from linserve.solvers.passes import total, weights_of
from linserve.terms.notes import Note
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit, Problem

# A dispersion is noted from this size, unless chance alone would give it more often than this.
OVERDISPERSED, CHANCE = 1.5, 1e-3


def with_dispersion(problem: Problem, fit: Fit, batches: Batches, line: tuple[Vector, Matrix]) -> Fit:
    """An unpenalised fit with its dispersion, or with a note if its family wrongly takes that to be 1.

    `line` is the fit's intercept and weights on the batches' columns.
    """
    assert fit.free is not None
    plan, freedom = problem.plan, problem.summary.rows - fit.free
    family = fit.family or plan.family
    if not family.has_dispersion and not family.overdispersion_remedy:
        return fit
    dispersion = float(total(batches, partial(_pearson_sum, *line, family))[0]) / freedom if freedom > 0 else np.nan
    if not family.has_dispersion:
        return replace(fit, notes=[*fit.notes, *_overdispersion_notes(plan, dispersion, freedom)])
    metrics = {"dispersion": dispersion if freedom > 0 else None}
    return replace(fit, dispersion=dispersion, degrees_of_freedom=freedom, metrics=metrics)


def _pearson_sum(intercept: Vector, weights: Matrix, family: Family, batch: Batch) -> tuple[float]:
    """The sum of squared Pearson residuals. Under any link, (y - mean)^2 / variance is gradient^2 / information."""
    scores = batch_scores(batch, intercept, weights)
    gradient, information = family.loss_and_gradient(scores, batch.y)[1], family.information(scores, batch.y)
    squares = gradient * np.divide(gradient, information, out=np.zeros(gradient.shape), where=information > 0)
    return (float(weights_of(batch) @ squares[:, 0]),)


def _overdispersion_notes(plan: Plan, dispersion: float, freedom: int) -> list[Note]:
    """A note if the dispersion makes classical standard errors too small. Sandwich ones make no use of it."""
    asked = plan.options.std_errors
    if asked != "classical" and (asked or plan.options.group_by):
        return []
    if not dispersion > OVERDISPERSED or scipy.special.chdtrc(freedom, dispersion * freedom) > CHANCE:
        return []
    target, family = plan.target.name, plan.family
    message = (
        f"{quoted(target)} is overdispersed: its variance is {dispersion:,.1f} times what the {family.name} family "
        f"assumes, so the standard errors and p-values are too small. {family.overdispersion_remedy}"
    )
    return [Note("overdispersion", message, target)]
