"""Saying so when appended rows end up outside the live version.

An append extends the live version. Rows appended in a version that was held back or rolled back are therefore
not in the next one. They can be appended again, because the live version does not know their fingerprint.
"""

from collections.abc import Mapping

from linserve.features.notes import Note
from linserve.model import Card
from linserve.store.state import State

ROWS_LEFT_OUT = "appended_rows_left_out"


def sidelined(card: Card, state: State) -> list[int]:
    """The versions whose rows an append to the live version, with this card, might miss."""
    if len(card.provenance.fingerprints) < 2 or state.live is None:
        return []
    ancestors = {*state.history, state.live}
    return [version for version in state.versions if version not in ancestors]


def missed(card: Card, others: Mapping[int, Mapping[str, str] | None]) -> list[Note]:
    """A note on `others` (each version's first and last table, if it is an append) whose rows `card` lacks."""
    tables = card.provenance.fingerprints
    known = set(tables)
    lacking = {
        append["last_table"]: version
        for version, append in others.items()
        if append and append["first_table"] == tables[0] and append["last_table"] not in known
    }
    if not lacking:
        return []
    versions = sorted(lacking.values())
    which = ", ".join(f"{card.name}@{version}" for version in versions[-10:])
    more = f" and {len(versions) - 10} earlier versions" if len(versions) > 10 else ""
    message = (
        f"This version lacks the rows appended in {which}{more}, which did not go or stay live. "
        "Append those rows again to include them, or delete those versions if the rows were bad."
    )
    return [Note(ROWS_LEFT_OUT, message)]


def dropped(card: Card, previous: Card) -> list[Note]:
    """A note if the version that just went live lacks tables that were appended to the `previous` one."""
    tables, before = card.provenance.fingerprints, previous.provenance.fingerprints
    lacking = set(before) - set(tables)
    if not lacking or tables[:1] != before[:1]:
        return []
    message = (
        f"Version {card.version} lacks {len(lacking)} of the tables appended up to version {previous.version}, "
        "which was live until now. Append them again to include their rows."
    )
    return [Note(ROWS_LEFT_OUT, message)]
