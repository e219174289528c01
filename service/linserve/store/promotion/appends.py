"""Saying so when appended rows end up outside the live version.

An append extends the live version. Rows appended in a version that was held back or rolled back are therefore
not in the next one. They can be appended again, because the live version does not know their fingerprint.
"""

from contextlib import suppress

import msgspec

from linserve.model import Card
from linserve.store.backends.base import Unreadable, each
from linserve.store.format.version_file import Versions
from linserve.store.state import State
from linserve.terms.notes import Note

ROWS_LEFT_OUT = "appended_rows_left_out"


def missed(card: Card, state: State, versions: Versions) -> list[Note]:
    """For an append, a note on the stored appends to the same first table whose rows it lacks."""
    tables = card.provenance.fingerprints
    if len(tables) < 2:
        return []

    def table_appended_in(version: int) -> str | None:
        with suppress(Unreadable):
            append = versions.header(state.name, version, state.origin)["append"]
            if append and append["first_table"] == tables[0]:
                return str(append["last_table"])
        return None

    others = sorted(set(state.versions) - {*state.history, state.live})
    appended = dict(zip(each(versions.backend, table_appended_in, others), others, strict=True))
    lacking = sorted(version for table, version in appended.items() if table is not None and table not in tables)
    if not lacking:
        return []
    which = ", ".join(f"{card.name}@{version}" for version in lacking[-10:])
    more = f" and {len(lacking) - 10} earlier versions" if len(lacking) > 10 else ""
    message = (
        f"This version lacks the rows appended in {which}{more}, which did not go or stay live. "
        "Append those rows again to include them, or delete those versions if the rows were bad."
    )
    return [Note(ROWS_LEFT_OUT, message)]


def noting_dropped(card: Card, previous: Card) -> Card:
    """The card of a version that is going live, with a note if it lacks tables appended to the `previous` one."""
    tables, before = card.provenance.fingerprints, previous.provenance.fingerprints
    lacking = set(before) - set(tables)
    if not lacking or tables[:1] != before[:1]:
        return card
    message = (
        f"Version {card.version} lacks {len(lacking)} of the tables appended up to version {previous.version}, "
        "which was live until now. To include their rows, append them again."
    )
    return msgspec.structs.replace(card, notes=[*card.notes, Note(ROWS_LEFT_OUT, message)])
