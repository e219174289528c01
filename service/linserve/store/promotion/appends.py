"""Saying so when appended rows end up outside the live version.

An append extends the live version. Rows appended in a version that was held back or rolled back are therefore
not in the next one. They can be appended again, because the live version does not know their fingerprint.
"""

from bisect import bisect
from contextlib import suppress

import msgspec
import numpy as np

from linserve.model import Card, Model
from linserve.model.fingerprints import learned_tables
from linserve.model.hashing import hash_texts
from linserve.store.backends.base import Unreadable, each
from linserve.store.format.version_file import Versions
from linserve.store.state import MAX_HISTORY, State
from linserve.terms.notes import Note

ROWS_LEFT_OUT = "appended_rows_left_out"


def missed(model: Model, state: State, versions: Versions) -> list[Note]:
    """For an append, a note on the stored appends to the same first table whose rows it lacks."""
    card = model.card
    tables = learned_tables(card.provenance, model.unlisted_tables)
    # A model that was loaded only to predict does not know all its tables.
    if len(tables) < max(2, card.provenance.tables):
        return []

    def table_appended_in(version: int) -> str | None:
        with suppress(Unreadable):
            append = versions.header(state.name, version, state.origin)["append"]
            if append and append["first_table"] == card.provenance.fingerprints[0]:
                return str(append["last_table"])
        return None

    # The history forgets older versions, so those that stayed live would each be read again for every append.
    recent = state.versions[bisect(state.versions, state.highest - MAX_HISTORY) :]
    others = sorted({*recent, *state.waiting} - {*state.history, state.live})
    appended = dict(zip(each(versions.backend, table_appended_in, others), others, strict=True))
    lacking = sorted(version for table, version in appended.items() if table and hash_texts([table])[0] not in tables)
    if not lacking:
        return []
    which = ", ".join(f"{card.name}@{version}" for version in lacking[-10:])
    more = f" and {len(lacking) - 10} earlier versions" if len(lacking) > 10 else ""
    message = (
        f"This version lacks the rows appended in {which}{more}, which did not go or stay live. "
        "Append those rows again to include them, or delete those versions if the rows were bad."
    )
    return [Note(ROWS_LEFT_OUT, message)]


def noting_dropped(card: Card, live: int, versions: Versions) -> Card:
    """The card of a version that is going live, with a note if it lacks tables appended to the `live` one."""
    assert card.version is not None
    file = versions.open(card.name, live)
    previous = file.card()
    if card.provenance.fingerprints[:1] != previous.provenance.fingerprints[:1]:
        return card
    tables = learned_tables(card.provenance, versions.open(card.name, card.version).unlisted_tables())
    lacking = np.setdiff1d(learned_tables(previous.provenance, file.unlisted_tables()), tables)
    if not len(lacking) or len(tables) < card.provenance.tables:
        return card
    message = (
        f"Version {card.version} lacks {len(lacking)} of the tables appended up to version {previous.version}, "
        "which was live until now. To include their rows, append them again."
    )
    return msgspec.structs.replace(card, notes=[*card.notes, Note(ROWS_LEFT_OUT, message)])
