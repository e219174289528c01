"""Whether a new version goes live, and the notes that say why not."""

from collections.abc import Iterator

from linserve.features.notes import Note
from linserve.model import Model
from linserve.store.callers import breakages, in_live_order, rare_losses
from linserve.store.quality import shortfall
from linserve.store.state import State

HELD_BACK = "held_back"


def judge(model: Model, live: Model | None, state: State, promote: str) -> Model:
    """The numbered `model` as it is to be stored, with `live` and the reasons on its card.

    `live` is None when there is no live version, or it is damaged.
    """
    notes = list(model.card.notes)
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
        name, version = model.card.name, model.card.version
        way_out = (
            f"To make it live, run `linserve promote {name}@{version}`, "
            f'or PUT {{"version": {version}}} to /models/{name}/aliases/live.'
        )
        notes.append(Note(HELD_BACK, f"Version {version} is stored but not live: {'; '.join(reasons)}. {way_out}"))
    return model.with_card(live=not reasons, notes=notes)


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
