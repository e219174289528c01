"""Finding the versions that were trained on some ids, and erasing those rows from them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from linserve.feedback.archive import Archive
from linserve.model import Model
from linserve.model.hashing import Hashes
from linserve.store import Store
from linserve.store.backends.base import each
from linserve.store.traffic import ERASURES
from linserve.training.append.state import without_rows


def versions_trained_on(store: Store, name: str, ids: Hashes) -> dict[int, bool]:
    """The versions that learned from any of these hashed ids, and whether each can tell which rows they are."""
    versions = store.state(name).versions
    learned = zip(versions, each(store.backend, partial(store.learned_ids, name), versions), strict=True)
    return {v: _is_in_row_order(own) for v, own in learned if own is not None and np.isin(ids, own).any()}


def erase_from_versions(archive: Archive, name: str, versions: Sequence[int]) -> None:
    """Remove the rows of every erasure that is in force from these versions of the model `name`.

    Two erasures may rewrite a version at once. Each looks for new ones afterwards, so the later write has both.
    """
    applied = None
    while (erasures := archive.files.files(ERASURES)) and erasures != applied:
        ids = np.concatenate([archive.erased_ids(erasure) for erasure in erasures])
        for version in versions:
            archive.store.rewrite(name, version, partial(_without_ids, ids))
        applied = erasures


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
