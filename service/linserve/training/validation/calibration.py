"""Choose the residuals from which a regression's conformal prediction intervals are made."""

import math
from functools import partial

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.caching import with_fields
from linserve.families import Family
from linserve.model.card import INTERCEPT, Card
from linserve.model.conformal import ConformalIntervals, calibrate, residuals_of
from linserve.model.parts import Parameters, Sample
from linserve.training.validation.confidence import ScoredRows

# Fewer test rows than this cannot place the ends of a 95% interval.
FEWEST_TEST_ROWS = 40
# Below this many test rows, training rows join them if a model flatters those by less than the given factor.
AMPLE_TEST_ROWS, SLIGHT_INFLATION = 2_000, 1.03
FEWEST_RESIDUALS = 3
# The ratio between the sizes of two fits' errors past which one cannot stand for the other.
UNLIKE = 1.1


def with_conformal_intervals(
    parameters: Parameters, card: Card, sample: Sample, tested: ScoredRows | None
) -> Parameters:
    """A classifier has no intervals, and least squares keeps its exact ones.

    The others are calibrated when they are first needed, from arrays that are the model's own.
    """
    if card.family.has_classes or parameters.interval_model:
        return parameters
    return with_fields(parameters, conformal=partial(_calibrated, card, sample, tested))


@np.errstate(all="ignore")
def _calibrated(card: Card, sample: Sample, tested: ScoredRows | None) -> ConformalIntervals | None:
    """The measured rows in `tested` were scored by a fit that never saw them.

    Where those are few, the sampled training rows help out, with their residuals inflated to the size of new rows'.
    """
    own = ~sample.held_out
    fitted, unseen = _residuals(card.family, sample.scores[own], sample.target[own]), np.zeros((2, 0))
    if tested is not None:
        unseen = _residuals(card.family, tested.scores[tested.measured], tested.y[tested.measured])
    parameters = _parameter_count(card)
    inflation = _inflation(card, parameters)
    calibrating = unseen
    if inflation:
        # A quantile fit passes through as many rows as it has parameters, and those say nothing of new rows.
        sizes = np.abs(fitted[1])
        exact = (sizes <= 1e-9 * sizes.sum() / max(len(sizes), 1)).nonzero()[0]
        dropped = exact[: round(parameters * len(fitted[1]) / card.rows.used)]
        if len(dropped) and len(fitted[1]) - len(dropped) >= FEWEST_RESIDUALS:
            fitted = np.delete(fitted, dropped, axis=1)
        is_random = card.holdout is not None and card.holdout.scheme == "random"
        is_harmless, inflated = is_random and inflation < SLIGHT_INFLATION, fitted * [[1.0], [inflation]]
        if is_random and _fits_differ(fitted[1], unseen[1], is_harmless):
            calibrating = inflated
        elif len(unseen[1]) < (AMPLE_TEST_ROWS if is_harmless else FEWEST_TEST_ROWS):
            calibrating = np.concatenate([unseen, inflated], axis=1)
    if len(calibrating[1]) < FEWEST_RESIDUALS:
        return None
    # The residuals of a fit that could pass through every row do not show where its errors are large.
    return calibrate(fitted if inflation and len(fitted[1]) >= FEWEST_RESIDUALS else calibrating, calibrating)


def _fits_differ(fitted: Vector, unseen: Vector, is_harmless: bool) -> bool:
    """Whether the test rows' fit is unlike the stored one, as when a row of great leverage was held out.

    Smaller errors on unseen rows always show that. Larger ones do only if overfitting cannot be the cause.
    """
    if min(len(fitted), len(unseen)) < FEWEST_TEST_ROWS:
        return False
    stored, trial = (np.quantile(np.abs(residuals), 0.8) for residuals in (fitted, unseen))
    return bool(stored > UNLIKE * trial or (is_harmless and trial > UNLIKE * stored))


def _residuals(family: Family, scores: Matrix, y: Vector) -> Matrix:
    """A row of scores above a row of residuals."""
    residuals = residuals_of(family, scores, y)
    both: Matrix = np.array([scores[:, 0], residuals]).compress(np.isfinite(residuals), axis=1)
    return both


def _parameter_count(card: Card) -> float:
    """With a ridge penalty this is more than the effective count, which errs toward wider intervals."""
    estimated = len([c for c in card.coefficients if c.estimate or c.term == INTERCEPT])
    return estimated + sum(effect.degrees_of_freedom for effect in card.effects)


def _inflation(card: Card, parameters: float) -> float | None:
    """How many times larger errors are on new rows than on the fitted ones; None if that cannot be told.

    A residual becomes the leave-one-out one when it is divided by 1 - leverage, and the mean leverage is p / n.
    """
    leverage, train = parameters / card.rows.used, card.metrics.train
    cost = train.get("log_cost", train.get("cost"))
    if card.validation and cost and leverage > 0.1:
        return math.sqrt(max(min(card.validation.cost) / cost, 1.0))
    return 1 / (1 - leverage) if leverage < 0.9 else None
