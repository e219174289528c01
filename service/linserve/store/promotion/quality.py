"""Is a new model clearly worse than the live one? Noise must not count, so each test asks for strong evidence."""

import math
from typing import NamedTuple

import numpy as np

from linserve.model import Card, Model
from linserve.model.card import INTERCEPT
from linserve.terms.inputs import Vector
from linserve.terms.levels import Recoding
from linserve.terms.losses import loss_and_slope

# A difference matters when the ratio of costs passes MARGIN, and is believed at SIGMAS standard errors.
MARGIN = 1.1
SIGMAS = 2.5
# A model that explains under this share of what the live one did has lost much of the signal.
COLLAPSE = 0.6
MIN_ROWS = 5


class Rivalry(NamedTuple):
    """Each row's loss under the fit that never saw it, the new model as stored, and the live version."""

    unseen: Vector
    final: Vector
    live: Vector


class Skill(NamedTuple):
    """The share of the target that a model explains, and the degrees of freedom behind that figure."""

    explained: float
    freedom: int


def shortfall(model: Model, live: Model) -> str | None:
    """The evidence, as a clause, or None. The two models have the same inputs, target and classes."""
    rivalry = _rivalry_on_sample(model, live)
    if rivalry is not None and (worse := _head_to_head(rivalry, live.card)):
        return worse
    return _by_cards(model, live.card, only_collapse=rivalry is not None)


def _head_to_head(rivalry: Rivalry, live: Card) -> str | None:
    usable = np.isfinite(rivalry.unseen) & np.isfinite(rivalry.final) & np.isfinite(rivalry.live)
    if (rows := int(usable.sum())) < MIN_ROWS:
        return None
    floor = _negligible_cost(live)
    unseen, final, old = (losses[usable] + floor for losses in (rivalry.unseen, rivalry.final, rivalry.live))
    if 1 / MARGIN < final.mean() / old.mean() < MARGIN:
        # As stored, the two fit these rows alike: all that sets `unseen` apart is not having trained on them.
        return None
    ratio = unseen.mean() / (old.mean() * _optimism(live))
    # The standard error of log(ratio), by the delta method.
    std_error = np.std(unseen / unseen.mean() - old / old.mean(), ddof=1) / math.sqrt(rows)
    if ratio > MARGIN and math.log(ratio) > SIGMAS * std_error:
        costs = rivalry.unseen[usable].mean(), rivalry.live[usable].mean()
        return f"on the same {rows:,} rows its cost is {costs[0]:.3g} against {costs[1]:.3g}"
    return None


def _optimism(live: Card) -> float:
    """How many times better the live version may look for having trained on the rows it is scored on."""
    rows, terms = live.rows.used, _terms(live) + 1
    # Least squares has cost s^2 (1 - p/n) on its own n rows, and s^2 / (1 - p/m) on new ones when fitted to m.
    expected = 1 / (max(1 - terms / rows, 0.1) * max(1 - terms / (0.8 * rows), 0.1)) if rows else 1.0
    train, test = live.metrics.train.get("cost"), (live.metrics.test or {}).get("cost")
    floor = _negligible_cost(live)
    return max(expected, (test + floor) / (train + floor)) if train is not None and test is not None else expected


def _negligible_cost(live: Card) -> float:
    """A cost too small to matter, so that two all but perfect fits are not compared by their rounding errors."""
    if live.classes:
        # Training rows flatter a log loss by about this much, even when the loss itself is near 0.
        return 0.03 + (_terms(live) + 1) / (live.rows.used or math.inf)
    r2, cost = live.metrics.train.get("r2"), live.metrics.train.get("cost")
    if r2 is not None and cost and r2 < 1:
        return float(1e-6 * cost / (1 - r2))
    return 1e-12 * max((c.estimate**2 for c in live.coefficients), default=0.0) or 1e-300


def _by_cards(model: Model, live: Card, only_collapse: bool) -> str | None:
    """Compare each model's skill on its own rows.

    This is what catches a scrambled target or input, on which the live version does even worse than the new one.
    """
    card = model.card
    new, old = _skill(card), _skill(live)
    # With an intercept of 0, r2 is measured from zero, so it cannot be set beside the usual one.
    if new is None or old is None or (card.options.get("intercept") == 0) != (live.options.get("intercept") == 0):
        return None
    gap = math.atanh(math.sqrt(old.explained)) - math.atanh(math.sqrt(new.explained))  # Fisher's z.
    clear = gap > SIGMAS * math.sqrt(1 / new.freedom + 1 / old.freedom + _tail_variance(model))
    matters = new.explained < COLLAPSE * old.explained or (
        not only_collapse and 1 - new.explained > MARGIN * (1 - old.explained)
    )
    if clear and matters:
        return f"it explains {new.explained:.1%} of the variation in its target, against {old.explained:.1%}"
    return None


def _tail_variance(model: Model) -> float:
    """What heavy tails add to the variance of Fisher's z, so that one wild row is not taken for a lost signal."""
    sample = model.sample
    if sample is None or model.card.classes or not len(sample.target):
        return 0.0
    losses, _ = loss_and_slope(sample.scores, sample.target, None)
    # z moves by half the log of the cost, and a squared normal error over its mean has variance 2.
    return max(float(np.var(losses / losses.mean())) - 2, 0) / (4 * len(losses)) if losses.any() else 0.0


def _skill(card: Card) -> Skill | None:
    """From the training rows, allowing for the number of terms; with many terms, from the held-out rows."""
    train, test, rows, terms = card.metrics.train, card.metrics.test, card.rows.used, _terms(card)
    held_out = test is not None and 4 * terms > rows
    metrics = test if test is not None and held_out else train
    freedom = card.rows.test - 2 if held_out else rows - terms - 2
    if freedom < MIN_ROWS:
        return None
    if not card.classes and metrics.get("r2") is not None:
        left = 1 - metrics["r2"]
    elif card.classes and train.get("null_deviance") and train.get("deviance") and train.get("cost"):
        null_cost = train["cost"] * train["null_deviance"] / train["deviance"]
        left = math.exp(min(2 * (metrics["cost"] - null_cost), 0))  # 1 less Cox and Snell's r2.
    else:
        return None
    if not held_out:
        left *= (rows - 1) / (rows - terms - 1)
    return Skill(min(max(1 - left, 0.0), 1 - 1e-6), freedom)


def _terms(card: Card) -> int:
    return sum(c.estimate != 0 and c.term != INTERCEPT for c in card.coefficients)


def _rivalry_on_sample(model: Model, live: Model) -> Rivalry | None:
    """Score both models on the new one's sample: on its held-out rows, or on all if there are too few."""
    sample = model.sample
    if sample is None or not model.card.inputs:
        return None
    rows = sample.held_out if sample.held_out.sum() >= MIN_ROWS else np.ones(len(sample.row), bool)
    cells = np.column_stack([sample.columns[column.name][rows] for column in model.card.inputs])
    live_cells = cells.copy()
    for codes, own, other in zip(live_cells.T, model.card.inputs, live.card.inputs, strict=True):
        if own.type == "category":
            codes[:] = Recoding(own.levels, other.levels)(codes)
    classes = len(model.card.classes) if model.card.classes else None
    with np.errstate(all="ignore"):
        scores = sample.scores[rows], model.predictor.scores(cells), live.predictor.scores(live_cells)
        return Rivalry(*(loss_and_slope(each, sample.target[rows], classes)[0] for each in scores))
