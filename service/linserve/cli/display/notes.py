"""Notes on standard error, with those of one kind merged."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import click

from linserve.errors import listed, quoted
from linserve.plain_text import printable
from linserve.terms.notes import Note

# In characters. Notes of one kind are quoted up to this length, and the rest are counted.
NOTE_LENGTH = 300


def print_notes(notes: Iterable[Note], merge: bool = True) -> None:
    """A line for each kind of note or, without `merge`, for each note."""
    kinds: dict[object, list[Note]] = defaultdict(list)
    for number, note in enumerate(notes):
        kinds[note.code if merge else number].append(note)
    for kind in kinds.values():
        click.echo(f"Note: {printable(_merged(kind))}", err=True)


def _merged(notes: Sequence[Note]) -> str:
    """Notes of one kind as one. What several say alike about their own columns is said once."""
    alike: dict[str, list[Note]] = defaultdict(list)
    for note in notes:
        alike[note.message.replace(quoted(note.column), "") if note.column else note.message].append(note)
    said: list[str] = []
    rest: list[Note] = []
    for first, *others in alike.values():
        if said and sum(map(len, said)) + len(first.message) > NOTE_LENGTH:
            rest += [first, *others]
        else:
            columns = _columns_of(other for other in others if other.column != first.column)
            said.append(first.message + (f" The same goes for {columns}." if columns else ""))
    if rest:
        about = f", about {columns}" if (columns := _columns_of(rest)) else ""
        said.append(f"There {'is' if len(rest) == 1 else 'are'} {len(rest):,} more of this kind{about}.")
    return " ".join(said)


def _columns_of(notes: Iterable[Note]) -> str:
    return listed(dict.fromkeys(note.column for note in notes if note.column))
