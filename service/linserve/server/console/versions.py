"""What the Versions page shows: a page of the model's versions, and a few of them side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from linserve.errors import Conflict, NotFound
from linserve.model import Card, Model
from linserve.report import open_model
from linserve.server.console.comparison import compared
from linserve.store import Listed, Reference, State, Store
from linserve.store.backends.base import Unreadable, each
from linserve.store.promotion.gate import held_back_reason

PER_PAGE = 50
MOST_COMPARED = 4


def versions_values(
    store: Store, state: State, viewed: int | None, asked: Sequence[int], skipped: int
) -> tuple[Card | None, dict[str, Any]]:
    """The card of the `viewed` version unless it is damaged, and the template's values.

    `asked` are the versions to compare, and the list starts after the `skipped` newest.
    """
    listed = store.versions(state.name)
    numbers = _chosen_versions(listed, asked, viewed)
    found = {number: _model_if_readable(store, Reference(state.name, number)) for number in {*numbers, viewed}}
    models = [model for number in numbers if (model := found[number])]
    lines = listed[::-1][skipped : skipped + PER_PAGE]
    waiting = [line.version for line in lines if line.version in state.waiting]
    reasons = each(store.backend, partial(_why_held_back, store, state.name), waiting)
    return shown.card if (shown := found[viewed]) else None, {
        "versions": lines,
        "reasons": dict(zip(waiting, reasons, strict=True)),
        "older": skipped + PER_PAGE if skipped + PER_PAGE < len(listed) else None,
        "previous": _rollback_target(state),
        "cards": [model.card for model in models],
        "sections": compared(models),
        "most": MOST_COMPARED,
    }


def _chosen_versions(versions: Sequence[Listed], asked: Sequence[int], viewed: int | None) -> list[int]:
    """Those asked for; or the one in view, the live one and the newest, up to three. The newest comes first."""
    readable = [line.version for line in reversed(versions) if line.version and not line.error]
    usual = dict.fromkeys([viewed, *(line.version for line in versions if line.live), *readable])
    wanted = [n for n in asked if n in readable] or [n for n in usual if n in readable][:3]
    return [n for n in readable if n in wanted][:MOST_COMPARED]


def _model_if_readable(store: Store, reference: Reference) -> Model | None:
    """The page of versions is the way out of a damaged one, so it must open without that model."""
    with suppress(Unreadable):
        model = open_model(store, reference)
        # What intervals need grows with the square of the terms, and a comparison has no use for it.
        return replace(model, parameters=replace(model.parameters, interval_model=None))
    return None


def _rollback_target(state: State) -> int | None:
    with suppress(Conflict, NotFound):
        return state.after_rollback(None).live
    return None


def _why_held_back(store: Store, name: str, version: int | None) -> str | None:
    with suppress(Unreadable):
        return held_back_reason(store.card(Reference(name, version)))
    return None
