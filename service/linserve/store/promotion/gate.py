"""Whether a new version goes live, and the notes that say why not."""

from collections.abc import Iterator

import msgspec

from linserve.model import Card, Model
from linserve.options import parse_options
from linserve.store.promotion.appends import ROWS_LEFT_OUT
from linserve.store.promotion.compatibility import RARE_VALUES_REFUSED, breakages, in_live_order, rare_losses
from linserve.store.promotion.quality import shortfall
from linserve.store.references import checked_name
from linserve.store.state import State
from linserve.terms.notes import Note

HELD_BACK = "held_back"
STORE_DAMAGED = "store_damaged"
# These describe a version's arrival in one store, so they do not travel with a model that is saved again.
ARRIVAL_NOTES = (HELD_BACK, STORE_DAMAGED, RARE_VALUES_REFUSED, ROWS_LEFT_OUT)


def prepared_for_saving(model: Model, name: str | None, promote: str | None) -> tuple[Model, str]:
    """A new or loaded model under the name it is to have, and the `promote` option that applies to it."""
    card = model.card
    name = checked_name(card.name if name is None else name)
    if promote is None and card.version is None:
        promote = card.options.get("promote")
    promote = parse_options({"promote": promote}).promote
    options = {key: {"name": name, "promote": promote}.get(key, value) for key, value in card.options.items()}
    notes = [note for note in card.notes if note.code not in ARRIVAL_NOTES]
    return model.with_card(name=name, options=options, notes=notes), promote


def as_of(card: Card, state: State) -> Card:
    """A stored card with what has happened since: whether it is live, and whether it is still held back."""
    held = card.version in state.waiting
    notes = [note for note in card.notes if held or note.code != HELD_BACK]
    return msgspec.structs.replace(card, live=card.version == state.live, notes=notes)


def judge(model: Model, live: Model | None, state: State, promote: str) -> Model:
    """The numbered `model` as it is to be stored, with `live` and the reasons on its card.

    `live` is None when there is no live version, or it is damaged.
    """
    notes = [*model.card.notes, *_damage_notes(state, live)]
    if live is not None:
        model = in_live_order(model, live)
        notes += rare_losses(model, live)
    if promote == "never":
        reasons = ["promote is 'never'"]
    elif promote == "always" or state.live is None:
        reasons = []
    else:
        reasons = list(_objections(model, live, state))
    if reasons:
        reason = f"Version {model.card.version} is stored but not live: {'; '.join(reasons)}."
        notes.append(Note(HELD_BACK, reason + _how_to_promote(model.card)))
    return model.with_card(live=not reasons, notes=notes)


def held_back_reason(card: Card) -> str | None:
    """Why a version is held back, without the commands that would promote it. None if it is not."""
    messages = (note.message for note in card.notes if note.code == HELD_BACK)
    return next((message.removesuffix(_how_to_promote(card)) for message in messages), None)


def _how_to_promote(card: Card) -> str:
    return (
        f" To make it live, run `linserve promote {card.name}@{card.version}`, "
        f'or PUT {{"version": {card.version}}} to /models/{card.name}/aliases/live.'
    )


def _damage_notes(state: State, live: Model | None) -> Iterator[Note]:
    if state.salvaged:
        yield Note(STORE_DAMAGED, "The model's log was damaged, so its aliases went back to the last readable entry.")
    if state.live is not None and live is None:
        yield Note(STORE_DAMAGED, f"Version {state.live} is damaged, so this one was not compared with it.")


def _objections(model: Model, live: Model | None, state: State) -> Iterator[str]:
    if state.rolled_back:
        yield f"the model was rolled back to version {state.live}, and nobody has promoted a version since"
    if not model.card.converged:
        yield "its fit did not converge"
    if live is None:
        return
    rows, live_rows = model.card.rows.used, live.card.rows.used
    # An imported model does not know its rows, and reports none.
    if 0 < 2 * rows < live_rows:
        yield f"it saw {rows:,} rows, under half of the {live_rows:,} that version {state.live} saw"
    if broken := list(breakages(model, live)):
        more = f", and {len(broken) - 3} more such changes" if len(broken) > 3 else ""
        yield f"callers of version {state.live} would break, since {', and '.join(broken[:3])}{more}"
    elif worse := shortfall(model, live):
        yield f"it is clearly worse than version {state.live}: {worse}"
