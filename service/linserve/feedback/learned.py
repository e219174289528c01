"""Finding the versions that were trained on some ids, and erasing those rows from them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from linserve.errors import NotFound
from linserve.feedback.archive import Archive
from linserve.model import Card, Model
from linserve.model.hashing import Hashes
from linserve.store import Store, Unreadable
from linserve.store.backends.base import each
from linserve.store.traffic import ERASURES
from linserve.training.append.state import without_rows


class Learners(NamedTuple):
    """The versions that `learned` from some ids, and those that may `hold` their rows beyond an erasure's reach."""

    learned: list[int]
    hold: list[int]


def versions_trained_on(store: Store, name: str, ids: Hashes) -> Learners:
    """A version may hold the rows if it cannot be read, or cannot tell which rows have these hashed ids."""
    learned, hold = set(), set()

    def look(version: int) -> None:
        try:
            own = store.learned_ids(name, version)
        except Unreadable:
            hold.add(version)
            return
        if own is not None and np.isin(ids, own).any():
            learned.add(version)
            if not _is_in_row_order(own):
                hold.add(version)

    each(store.backend, look, store.state(name).versions)
    # A version that was deleted meanwhile is unreadable too.
    return Learners(sorted(learned), sorted(hold and hold.intersection(store.state(name).versions)))


def erase_from_model(archive: Archive, ids: Hashes) -> Learners:
    """Remove the rows of an erasure that is in force from every version that learned from its `ids`."""
    store, name = archive.store, archive.files.name
    learned, hold = versions_trained_on(store, name, ids)
    unreadable = erase_from_versions(archive, name, learned)
    with suppress(Unreadable):
        store.remove_unused(name)
    return Learners(learned, sorted({*hold, *unreadable}))


def erase_from_versions(archive: Archive, name: str, versions: Sequence[int]) -> set[int]:
    """Remove the rows of every erasure in force from these versions of the model `name`. Returns the unreadable ones.

    Two erasures may rewrite a version at once. Each looks for new ones afterwards, so the later write has both.
    """
    applied, unreadable = None, set()
    while (erasures := archive.files.files(ERASURES)) and erasures != applied:
        for version in versions:
            try:
                archive.store.rewrite(name, version, partial(_without_ids, archive.erased_ids(erasures)))
            except Unreadable:
                unreadable.add(version)
        applied = erasures
    return unreadable


def save_without_erased(store: Store, source: str, model: Model, save: Callable[[Model], Card]) -> Card:
    """Ids may be erased from the traffic of `source` while a model is trained on it, or while it is saved."""
    if (archive := _archive_of(store, source)) and (erasures := archive.files.files(ERASURES)):
        model = _without_ids(archive.erased_ids(erasures), model)
    card = save(model)
    if (archive := _archive_of(store, source)) and card.version:
        erase_from_versions(archive, card.name, [card.version])
    return card


def _archive_of(store: Store, name: str) -> Archive | None:
    with suppress(NotFound):
        if files := store.traffic_files(name):
            return Archive(store, files)
    return None


def _without_ids(ids: Hashes, model: Model) -> Model:
    """The model without those rows in its sample or its append state, or the same object if it holds none."""
    learned = model.row_hashes.ids if model.row_hashes else None
    if learned is None or model.sample is None or not _is_in_row_order(learned):
        return model
    rows = np.flatnonzero(np.isin(learned, ids))
    # A separate test table has row numbers of its own.
    is_erased = np.isin(model.sample.row, rows) & ~(model.sample.held_out & bool(model.card.options.get("test_data")))
    append_state = model.append_state and without_rows(model.append_state, rows)
    if not is_erased.any() and append_state is model.append_state:
        return model
    return replace(model, sample=model.sample.take(~is_erased), append_state=append_state)


def _is_in_row_order(ids: Hashes) -> bool:
    """Release 0.3.0 sorted the hashes."""
    return bool((ids[1:] < ids[:-1]).any())
