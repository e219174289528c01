"""Train a model and store it: what `linserve train` and `POST /train` both do."""

from contextlib import nullcontext
from functools import partial
from typing import Any

from linserve.errors import Conflict, Invalid, NotFound
from linserve.model import Card, Model
from linserve.options import Options
from linserve.options.declaration import MAX_TERMS
from linserve.store import Store
from linserve.store.writer import LIVE_MOVED
from linserve.tables import bound_to
from linserve.training import train_model
from linserve.training.append.base import AppendBase
from linserve.training.executor import LOCAL, Executor
from linserve.training.like.options import Like
from linserve.training.progress import Reporter


def publish(
    store: Store,
    data: Any,
    options: Options,
    *,
    like: Model | None = None,
    progress: Reporter | None = None,
    max_terms: int = MAX_TERMS,
    executor: Executor = LOCAL,
) -> Card:
    """The card of the stored version. Its `live` is false, and a note says why, when it was held back.

    `like` is the model that `options.like` names, if the caller has it already.
    """
    train = partial(train_model, progress=progress, max_terms=max_terms, executor=executor, hash_rows=True)
    earlier = None
    if options.like is not None:
        earlier = Like(like or store.load(options.like, training_data=False), options)
        options = earlier.options
    save = partial(_save, store, options)
    if options.from_feedback:
        if earlier is None:
            raise Invalid("from_feedback needs like, to name the model whose traffic it learns from.", "missing_option")
        if data is not None:
            raise Invalid("from_feedback trains on labelled traffic alone. Remove it, or the data.", "invalid_option")
        from linserve.feedback.retraining import train_on_traffic

        model = train_on_traffic(store, earlier.card, options, partial(train, like=earlier, executor=LOCAL))
        return save(model, ids_from=earlier.card.name)
    if not options.append:
        return save(train(data, options, like=earlier))
    base = _live(store, options.name)
    data = bound_to(data, base.model.card.inputs, base.model.card.target)
    # The source is opened once for all tries, because standard input cannot be read twice.
    with executor.open(data, base.reading(options)) as source:
        held = executor._replace(
            open=lambda table, how: nullcontext(source) if table is source else executor.open(table, how)
        )
        while True:
            model = train(source, options, base=base, executor=held)
            try:
                return save(model, extends=base.model.card.version)
            except Conflict as conflict:
                if conflict.code != LIVE_MOVED:
                    raise
            # Another version went live meanwhile, and storing this one would have lost its rows.
            base = _live(store, options.name)


def _save(store: Store, options: Options, model: Model, extends: int | None = None, ids_from: str = "") -> Card:
    """If the model's rows have ids, they are those of the traffic of `ids_from`, or else of the model's own."""
    save = partial(
        store.save, name=options.name, promote=options.promote, extends=extends, keep_versions=options.keep_versions
    )
    if model.row_hashes is None or model.row_hashes.ids is None:
        return save(model)
    from linserve.feedback.learned import save_without_erased

    return save_without_erased(store, ids_from or options.name, model, save)


def _live(store: Store, name: str) -> AppendBase:
    try:
        return AppendBase.of(store.load(name))
    except NotFound as error:
        raise NotFound(f"append needs a live version. {error}", error.code, option="append") from error
