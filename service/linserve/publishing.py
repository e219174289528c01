"""Train a model and store it: what `linserve train` and `POST /train` both do."""

from collections.abc import Callable
from typing import Any

from linserve.errors import Conflict, NotFound
from linserve.model import Card
from linserve.options import Options
from linserve.options.declaration import MAX_TERMS
from linserve.store import Store
from linserve.store.writer import LIVE_MOVED
from linserve.training import train_model
from linserve.training.progress import Progress


def publish(
    store: Store,
    data: Any,
    options: Options,
    *,
    progress: Callable[[Progress], None] | None = None,
    max_terms: int = MAX_TERMS,
) -> Card:
    """The card of the stored version. Its `live` is false, and a note says why, when it was held back."""
    if not options.append:
        model = train_model(data, options, live=store.rival(options.name), progress=progress, max_terms=max_terms)
        return store.save(model, options.name, options.promote)
    while True:
        try:
            live = store.load(options.name)
        except NotFound as error:
            raise NotFound(f"There is nothing to append to. {error}", error.code) from error
        model = train_model(data, options, live=live, progress=progress, max_terms=max_terms)
        try:
            return store.save(model, options.name, options.promote, extends=live.card.version)
        except Conflict as conflict:
            # Another version went live meanwhile. Storing this one would lose that version's rows.
            if conflict.code != LIVE_MOVED:
                raise
