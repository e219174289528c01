"""Comparing two versions on the rows of a table that both can score and neither was trained on."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from linserve.arrays import Mask, Vector
from linserve.errors import Invalid, listed, quoted, suggestion
from linserve.model import Card, Model
from linserve.model.comparison import Comparison
from linserve.model.hashing import Hashes
from linserve.options.comparing import CompareOptions
from linserve.terms.names import fold
from linserve.terms.notes import Note
from linserve.training.comparison.differences import metric_differences
from linserve.training.comparison.overlap import overlap
from linserve.training.comparison.version_scores import VersionScores, score_both
from linserve.training.validation.confidence import FEWEST_UNITS, ScoredRows, Units

# With fewer fresh rows than this, held-out training rows join them.
ENOUGH_ROWS = 100
DECIDING = ("pinball", "log_loss", "rmse")
KEEP = "To compare on them all the same, set trained_rows to keep."


def compare_models(a: Model, b: Model, data: Any, options: CompareOptions, ids: Hashes | None = None) -> Comparison:
    """`ids` are the hashed ids of the rows, if they are labelled traffic."""
    check_comparable(a.card, b.card)
    models, notes = (a, b), _aim_notes(a.card, b.card)
    sides = score_both(a, b, data, options)
    weights = _weights(*sides)
    usable = _usable(models, sides, weights, notes)
    kept, trained, held_out = _untrained(models, sides, usable, ids, options.trained_rows == "keep", notes)
    keys = {name: values[kept] for side in sides for name, values in side.keys.items()}
    rows = int(kept.sum())
    figures = (np.zeros((rows, 0)), np.zeros(rows), weights[kept], np.ones(rows, bool))
    units = Units(ScoredRows(*figures, keys.get("group_by"), keys.get("order_by")))
    if units.count < FEWEST_UNITS:
        raise Invalid(f"A comparison needs {FEWEST_UNITS} rows or groups, and there are {units.count}.", "no_rows")
    differences = metric_differences(a.card, b.card, [(side.scores[kept], side.y[kept]) for side in sides], units)
    name = options.metric or next((name for name in DECIDING if name in differences), DECIDING[-1])
    if name not in differences:
        message = f"metric cannot be {quoted(name)} for these versions and rows. {suggestion(name, differences)}"
        raise Invalid(message, "invalid_option")
    return Comparison(
        **msgspec.structs.asdict(differences[name]),
        a_version=a.card.reference,
        b_version=b.card.reference,
        rows=rows,
        trained_rows=trained,
        held_out_rows=held_out,
        metrics=list(differences.values()),
        notes=notes,
    )


def check_comparable(a: Card, b: Card) -> None:
    names = f"{a.reference} and {b.reference}"
    if fold(a.target) != fold(b.target):
        raise Invalid(f"{names} predict different columns, {listed([a.target, b.target])}.", "incomparable_versions")
    if bool(a.classes) != bool(b.classes) and any(isinstance(label, str) for label in a.classes or b.classes or ()):
        raise Invalid(f"Of {names}, one predicts a number and the other a text.", "incomparable_versions")


def _aim_notes(a: Card, b: Card) -> list[Note]:
    aims = [card.options.get("quantile") for card in (a, b)]
    if len({aim or 0.5 for aim in aims}) == 1:
        return []
    message = "The versions aim at different quantiles of the target, so these metrics favour the more central one."
    return [Note("different_quantiles", message)]


def _weights(a: VersionScores, b: VersionScores) -> Vector:
    """Weights apply if both versions take the same ones."""
    own, other = a.keys.get("weights"), b.keys.get("weights")
    return own if own is not None and other is not None and np.array_equal(own, other) else np.ones(len(a.y))


@np.errstate(all="ignore")
def _usable(models: Sequence[Model], sides: Sequence[VersionScores], weights: Vector, notes: list[Note]) -> Mask:
    can_score = [
        side.has_inputs & ~np.isnan(side.y) & np.isfinite(model.card.family.mean(side.scores)).all(axis=1)
        for model, side in zip(models, sides, strict=True)
    ]
    usable: Mask = can_score[0] & can_score[1] & (weights > 0)
    if not usable.any():
        message = (
            f"No row has every input of both versions and a {quoted(models[0].card.target)} that both can predict."
        )
        raise Invalid(message, "no_rows")
    if skipped := int((~usable).sum()):
        message = f"{skipped:,} of {len(usable):,} rows lack a usable target, input or weight, and were left out."
        notes.append(Note("rows_not_measured", message))
    for model, own, other in zip(models, can_score, can_score[::-1], strict=True):
        if alone := int((own & ~other).sum()):
            message = f"Only {model.card.reference} can be measured on {alone:,} of those rows."
            notes.append(Note("rows_of_one_version", message))
    return usable


def _untrained(
    models: Sequence[Model],
    sides: Sequence[VersionScores],
    usable: Mask,
    ids: Hashes | None,
    keep: bool,
    notes: list[Note],
) -> tuple[Mask, int, int]:
    """The rows to compare, and the counts of trained and of held-out ones. A held-out row's scores are replaced."""
    overlaps = [overlap(model, side.hashes, ids) for model, side in zip(models, sides, strict=True)]
    for model, found in zip(models, overlaps, strict=True):
        if not found.is_certain:
            why = "its rows are too much alike to tell apart" if model.sample else "it has no record of them"
            message = f"Rows that {model.card.reference} was trained on may have been missed, because {why}."
            notes.append(Note("trained_rows_unknown", message))
    trained = usable & (overlaps[0].trained | overlaps[1].trained)
    if not (count := int(trained.sum())):
        return usable, 0, 0
    who = " or ".join(m.card.reference for m, each in zip(models, overlaps, strict=True) if each.trained.any())
    fact = f"{count:,} of {usable.sum():,} rows are, or may be, among those that {who} was trained on"
    if keep:
        notes.append(Note("trained_rows_kept", f"{fact}, which flatters it."))
        return usable, count, 0
    kept, held_out = usable & ~trained, 0
    if kept.sum() < ENOUGH_ROWS:
        fresh, kept = int(kept.sum()), usable.copy()
        for side, found in zip(sides, overlaps, strict=True):
            side.scores[found.held_out] = found.scores
            kept &= ~found.trained | np.isin(np.arange(len(kept)), found.held_out)
        held_out = int(kept.sum()) - fresh
    if kept.sum() < FEWEST_UNITS:
        raise Invalid(f"{fact}, which leaves too few. Compare on newer rows. {KEEP}", "only_trained_rows")
    rest = f", apart from {held_out:,} test rows, which are scored by the fit that never saw them" if held_out else ""
    notes.append(Note("trained_rows_skipped", f"{fact}. They were left out{rest}."))
    return kept, count, held_out
