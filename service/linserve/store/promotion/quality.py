"""Is a new model clearly worse than the live one? Noise must not count, so each test asks for strong evidence.

Every test compares per-row losses of predictions, under the new model's loss and times the rows' weights. The best
constant is the baseline.
"""

import math
from typing import NamedTuple

import numpy as np

from linserve.arrays import Vector
from linserve.errors import listed
from linserve.model import Model
from linserve.store.promotion.losses import Loss, StoredRows, has_many_terms, loss_of, term_count, training_costs
from linserve.store.promotion.units import converted, is_rescaled

# A difference matters when the ratio of losses passes MARGIN, and is believed at SIGMAS standard errors.
MARGIN = 1.1
SIGMAS = 2.5
# A model that explains under this share of what the live one did has lost much of the signal.
COLLAPSE = 0.6
# A model is useless where it keeps under this share of the live one's gain over a constant. A weak signal is itself
# less than MARGIN, so that test has a smaller one.
USELESS, USELESS_MARGIN = 0.25, 1.05
# Other units are the cause of an excess loss when converting them removes this share of it.
MENDED = 0.75
# A sample stands for its table when their mean losses are within this factor.
ALIKE = 1.25
MIN_ROWS = 5


class ExplainedDeviance(NamedTuple):
    """D², the share of the null model's loss that a model removes, and the variance of its Fisher's z."""

    share: float
    variance: float


@np.errstate(all="ignore")
def shortfall(model: Model, live: Model) -> str | None:
    """The evidence, as a clause, or None. The two models have the same inputs, target and kind of answer."""
    loss = loss_of(model.card, live.card)
    new, old = (_usable_rows(owner, loss, model, live) for owner in (model, live))
    optimism = _optimism(live, old, loss)
    return (
        (new and old and _input_in_other_units(model, live, new, old, loss, optimism))
        or (new and _worse_on_new_rows(model, live, new, loss, optimism))
        or (old and _worse_on_old_rows(model, live, new, old, loss, optimism))
        or (new and old and _explains_less(model, live, new, old, loss))
        or None
    )


def _usable_rows(owner: Model, loss: Loss, *models: Model) -> StoredRows | None:
    rows = StoredRows.of(owner)
    rows = rows and rows.scored_by(loss, *models)
    return rows if rows and len(rows.y) >= MIN_ROWS else None


def _worse_on_new_rows(model: Model, live: Model, new: StoredRows, loss: Loss, optimism: float) -> str | None:
    """Compare on the new model's held-out rows, or on all its rows if there are too few."""
    rows = new.where(new.held_out) if new.held_out.sum() >= MIN_ROWS else new
    floor = loss.floor(loss.of_constant(new))
    predictions = rows.out_of_sample, rows.predicted_by(model), rows.predicted_by(live)
    unseen, stored, before = (loss.on(rows, each) for each in predictions)
    if 1 / MARGIN < (stored.mean() + floor) / (before.mean() + floor) < MARGIN:
        # As stored, the two fit these rows alike: all that sets `unseen` apart is not having trained on them.
        return None
    if _clearly_above(unseen + floor, optimism * (before + floor), MARGIN):
        return f"on the same {len(rows.y):,} rows its cost is {unseen.mean():.3g} against {before.mean():.3g}"
    return None


def _worse_on_old_rows(
    model: Model, live: Model, new: StoredRows | None, old: StoredRows, loss: Loss, optimism: float
) -> str | None:
    """Is it useless on the rows that callers know? A model fitted to a target in other units is good only on its own.

    Relations drift, so a model with rows of its own may be worse here. One without them has no other test.
    """
    predictions, null = old.predicted_by(model), loss.of_constant(old)
    now, before = loss.after_drift(old, predictions), loss.on(old, old.predicted_by(live))
    if new:
        # A trend over one month need not hold for the month before, and nobody will ask about that month again.
        now = min(now, loss.after_drift(old, old.within(new).predicted_by(model)), key=np.sum)
    gain, floor = max(null.mean() - optimism * before.mean(), 0), loss.floor(null)
    is_useless = now.mean() > null.mean() - USELESS * gain
    if new and is_useless and is_rescaled(old.y, new.y * loss.limited(old.y.mean() / new.y.mean())):
        # A long tail can hide any difference in losses, but not this.
        is_worse = now.mean() > USELESS_MARGIN * before.mean()
    else:
        margin = USELESS_MARGIN if is_useless else MARGIN
        is_worse = (is_useless or not new) and _clearly_above(now + floor, optimism * (before + floor), margin)
    if not is_worse:
        return None
    return (
        f"on the {len(old.y):,} rows stored with that version its cost is {loss.on(old, predictions).mean():.3g}"
        f" against {before.mean():.3g}, where a constant has {null.mean():.3g}"
        + (", so check that the target and the inputs mean what they did" if is_useless else "")
    )


def _input_in_other_units(
    model: Model, live: Model, new: StoredRows, old: StoredRows, loss: Loss, optimism: float
) -> str | None:
    """Does it predict the old rows better once their inputs are converted to the new rows' scale?

    If the inputs have only moved, as when houses are larger, converting them makes it worse.
    """
    numbers = [index for index, column in enumerate(model.card.inputs) if column.type == "number"]
    suspects = [index for index in numbers if is_rescaled(old.cells[:, index], new.cells[:, index])]
    if not suspects:
        return None
    cells = old.cells.copy()
    for index in suspects:
        cells[:, index] = converted(cells[:, index], new.cells[:, index])
    as_converted = old._replace(cells=cells).predicted_by(model)
    kept = np.isfinite(loss.on(old, as_converted))
    rows, floor = old.where(kept), loss.floor(loss.of_constant(old))
    predictions = rows.predicted_by(model), as_converted[kept], rows.predicted_by(live)
    unconverted, mended, before = (loss.on(rows, each) + floor for each in predictions)
    if not _clearly_above(unconverted, mended, MARGIN):
        return None
    # Converting also moves the mean prediction, which can cancel part of a drift by chance.
    if unconverted.mean() - mended.mean() < MENDED * (unconverted.mean() - optimism * before.mean()):
        return None
    if loss.after_drift(rows, predictions[1]).sum() > loss.after_drift(rows, predictions[0]).sum():
        return None
    names = [model.card.inputs[index].name for index in suspects]
    now, then = (np.nanmean(each.cells[:, suspects[0]]) for each in (new, old))
    return (
        f"it seems to take {listed(names, 3)} in other units ({listed(names[:1])} averages {now:.4g}, not {then:.4g})"
    )


def _explains_less(model: Model, live: Model, new: StoredRows, old: StoredRows, loss: Loss) -> str | None:
    """Compare each model on its own rows. This catches a scrambled input, on which the live version does no better."""
    now, before = _explained(model, new, loss), _explained(live, old, loss)
    if now is None or before is None:
        return None
    whole, whole_before = _on_whole_table(model, new, loss, now), _on_whole_table(live, old, loss, before)
    if whole and whole_before and model.card.family.name == live.card.family.name:
        if whole.share >= COLLAPSE * whole_before.share:
            return None
        if math.isfinite(whole.variance + whole_before.variance):
            now, before = whole, whole_before
    fall = _fisher_z(before.share) - _fisher_z(now.share)
    if now.share < COLLAPSE * before.share and fall > SIGMAS * math.sqrt(now.variance + before.variance):
        return f"it explains {now.share:.1%} of the variation in its target, against {before.share:.1%}"
    return None


def _on_whole_table(model: Model, rows: StoredRows, loss: Loss, sampled: ExplainedDeviance) -> ExplainedDeviance | None:
    """From the card's losses, which can show a signal that is too weak for the sample.

    The variance is the sample's, scaled down. It is unknown, and so infinite, if the sample is unlike the table, as it
    is when weights or a few huge errors decide the table's loss.
    """
    card, costs = model.card, training_costs(model.card)
    used, terms = card.rows.used, term_count(card)
    if costs is None or used <= len(rows.y) or has_many_terms(card):
        return None
    cost, null_cost = costs
    # A useless term removes 1 from a deviance that has no dispersion, so rare events make a table count as small.
    size = used if card.family.has_dispersion else min(used, 2 * used * null_cost)
    share, floor = max(1 - cost / null_cost - terms / size, 0.0), loss.floor(loss.of_constant(rows))
    ratio = (loss.on(rows, rows.predicted_by(model)).mean() + floor) / (cost + floor)
    if card.options.get("weights") or not 1 / ALIKE < ratio < ALIKE:
        return ExplainedDeviance(share, math.inf)
    return ExplainedDeviance(share, max(1 / size, sampled.variance * len(rows.y) / used))


def _explained(model: Model, rows: StoredRows, loss: Loss) -> ExplainedDeviance | None:
    """From the training rows, allowing for the number of terms; with many terms, from the held-out rows."""
    used, terms = model.card.rows.used, term_count(model.card)
    if has_many_terms(model.card) and rows.held_out.any():
        rows = rows.where(rows.held_out)
        predictions, freedom, inflation = rows.out_of_sample, len(rows.y) - 2.0, 1.0
    else:
        predictions, freedom = rows.predicted_by(model), min(used - terms, len(rows.y)) - 2
        inflation = (used - 1) / max(used - terms - 1, 1)
    if freedom < MIN_ROWS:
        return None
    floor = loss.floor(null := loss.of_constant(rows))
    losses, null = loss.on(rows, predictions) + floor, null + floor
    # 1 / freedom holds for normal errors. The jackknife also allows for heavy tails and rare classes.
    without_each = _fisher_z(1 - (losses.sum() - losses) / (null.sum() - null))
    variance = max(1 / freedom, (len(losses) - 1) * float(np.var(without_each)))
    return ExplainedDeviance(max(1 - inflation * float(losses.sum() / null.sum()), 0.0), variance)


def _fisher_z(explained: float | Vector) -> Vector:
    """atanh of the multiple correlation, whose variance hardly depends on its size."""
    return np.asarray(np.arctanh(np.sqrt(np.clip(np.nan_to_num(explained), 0, 1 - 1e-6))))


def _clearly_above(losses: Vector, others: Vector, margin: float) -> bool:
    """A paired test on the logarithm of the ratio of means, with its standard error by the delta method."""
    if len(losses) < MIN_ROWS:
        return False
    ratio = losses.mean() / others.mean()
    std_error = np.std(losses / losses.mean() - others / others.mean(), ddof=1) / math.sqrt(len(losses))
    return bool(ratio > margin and math.log(ratio) > SIGMAS * std_error)


def _optimism(live: Model, old: StoredRows | None, loss: Loss) -> float:
    """How many times better the live version may look for having trained on the rows it is scored on."""
    used, terms = live.card.rows.used, term_count(live.card) + 1
    # Least squares has loss s^2 (1 - p/n) on its own n rows, and s^2 / (1 - p/m) on new ones when fitted to m.
    expected = 1 / (max(1 - terms / used, 0.1) * max(1 - terms / (0.8 * used), 0.1)) if used else 1.0
    if old is None or not old.held_out.any():
        return expected
    rows, floor = old.where(old.held_out), loss.floor(loss.of_constant(old))
    unseen, stored = (loss.on(rows, each).mean() + floor for each in (rows.out_of_sample, rows.predicted_by(live)))
    return max(expected, float(unseen / stored))
