"""Would requests that the live version answers still work, and mean the same, with a new one?"""

from collections.abc import Iterator

import numpy as np

from linserve.errors import listed, quoted
from linserve.model import Card, Model
from linserve.tables.convert.units import same_unit
from linserve.terms.encoding import Term
from linserve.terms.inputs import Input
from linserve.terms.levels import LevelMatcher
from linserve.terms.notes import Note
from linserve.terms.transforms import Category

# A rare level comes and goes with any rolling window of data. Holding back for it would stop every retrain.
RARE_SHARE = 0.01
RARE_VALUES_REFUSED = "rare_values_refused"


def in_live_order(model: Model, live: Model) -> Model:
    """The model with its inputs in the live version's order, if they are the same columns."""
    new, old = _by_name(model), _by_name(live)
    return model.with_card(inputs=tuple(new[name] for name in old)) if new.keys() == old.keys() else model


def breakages(model: Model, live: Model) -> Iterator[str]:
    """A clause for each change that would break the live version's callers."""
    card, was = model.card, live.card
    if card.target.casefold() != was.target.casefold():
        yield f"it predicts {quoted(card.target)}, not {quoted(was.target)}"
    if _classes(model) != _classes(live):
        yield f"it answers with {_answers(model)}, not {_answers(live)}"
    else:
        yield from _changed_cut(card, was)
    new, old = _by_name(model), _by_name(live)
    if added := [column.name for name, column in new.items() if name not in old]:
        yield f"it also needs {listed(added)}"
    if gone := [column.name for name, column in old.items() if name not in new]:
        yield f"it does not take {listed(gone)}, so rows sent as arrays no longer fit"
    for now, before in _pairs(model, live):
        if now.type != before.type:
            yield f"{quoted(now.name)} is a {now.type}, not a {before.type}"
        elif now.unit and before.unit and not same_unit(now.unit, before.unit):
            yield f"{quoted(now.name)} is in {quoted(now.unit)}, not {quoted(before.unit)}"
    for column, values, share in _refused(model, live):
        if share >= RARE_SHARE:
            yield f"{quoted(column)} no longer accepts {values}"


def _changed_cut(card: Card, was: Card) -> Iterator[str]:
    """A threshold that is given anew, or reset, is meant. One that is left out was most likely forgotten."""
    now, before, classes = card.family.cut, was.family.cut, card.classes or []
    if now is None or before is None:
        return
    is_reset = "threshold" in (card.options.get("reset") or ())
    if now.position != before.position:
        own, other = quoted(classes[now.position]), quoted(classes[before.position])
        yield f"a threshold in a request would be a probability of {own}, not of {other}"
    elif now.threshold is None and before.threshold not in (None, 0.5) and not is_reset:
        yield f"it has no threshold, where that version has {before.threshold:g}"


def rare_losses(model: Model, live: Model) -> Iterator[Note]:
    for column, values, share in _refused(model, live):
        if share < RARE_SHARE:
            message = (
                f"{quoted(column)} no longer accepts {values}, "
                f"found in {share:.2%} of the rows that version {live.card.version} saw."
            )
            yield Note(RARE_VALUES_REFUSED, message, column)


def _refused(model: Model, live: Model) -> Iterator[tuple[str, str, float]]:
    """For each input that accepts less than it did: its name, what is lost, and that share of the live rows."""
    for now, before in _pairs(model, live):
        if now.type != before.type:
            continue
        matcher = LevelMatcher(now.levels)
        slots = [slot for slot, level in enumerate(before.levels) if matcher.code(level) is None]
        lost = {listed(before.levels[slot] for slot in slots): _level_share(live, before, slots)} if slots else {}
        if before.imputed and not now.imputed:
            lost["a missing value"] = _gap_share(live, before)
        if lost:
            yield now.name, " or ".join(lost), sum(lost.values())


def _level_share(live: Model, column: Input, slots: list[int]) -> float:
    """The share of training rows at these levels; 1 if it is not known."""
    parameters, term = live.parameters, Term((Category(column.name),))
    # An imported model reports no rows, and its shares are stand-ins.
    if term not in parameters.terms or not live.card.rows.used:
        return 1.0
    return float(parameters.shares[live.predictor.encoding.spans[parameters.terms.index(term)]][slots].sum())


def _gap_share(live: Model, column: Input) -> float:
    """The share of training rows, dropped ones too, that lack this input; 1 if it is not known.

    It is also 1 when the user asked for every input to accept gaps, since callers may then send any.
    """
    card = live.card
    # A card from release 0.2.0 has options only as resolved, and auto imputes only the inputs that have gaps.
    given = card.options if card.given_options is None else card.given_options
    if live.sample is None or (given.get("missing") == "impute" and all(each.imputed for each in card.inputs)):
        return 1.0
    return float(np.isnan(live.sample.columns[column.name]).mean())


def _by_name(model: Model) -> dict[str, Input]:
    return {column.name.casefold(): column for column in model.card.inputs}


def _pairs(model: Model, live: Model) -> list[tuple[Input, Input]]:
    old = _by_name(live)
    return [(column, old[name]) for name, column in _by_name(model).items() if name in old]


def _classes(model: Model) -> list[tuple[bool, object]]:
    # True equals 1 in Python, but not in a reply.
    return [(isinstance(label, bool), label) for label in model.card.classes or []]


def _answers(model: Model) -> str:
    return f"the classes {listed(model.card.classes)}" if model.card.classes else "a number"
