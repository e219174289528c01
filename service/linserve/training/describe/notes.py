"""Notes that say the same of several columns become one."""

from collections import defaultdict

from linserve.errors import listed, quoted
from linserve.terms.notes import Note

# Fewer notes than this stay apart, so that each keeps its `column`.
FEWEST_TO_MERGE = 3
LISTED_COLUMNS = 50


def merged(notes: list[Note]) -> list[Note]:
    """Notes are of one kind when they differ only in their column. A kind stands where its first note stood."""
    if len(notes) < FEWEST_TO_MERGE:
        return list(dict.fromkeys(notes))
    kinds: dict[tuple[str, ...], list[Note]] = defaultdict(list)
    for note in dict.fromkeys(notes):
        wording = note.message.split(quoted(note.column)) if note.column else [note.message]
        kinds[note.code, *wording].append(note)
    return [note for kind in kinds.values() for note in (kind if len(kind) < FEWEST_TO_MERGE else [_as_one(kind)])]


def _as_one(notes: list[Note]) -> Note:
    first, *rest = notes
    return Note(first.code, f"{first.message} The same goes for {listed((n.column for n in rest), LISTED_COLUMNS)}.")
