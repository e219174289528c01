"""Columns that share a name. The later ones are numbered, and the user says which to use unless they are the same."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import polars as pl

from linserve.errors import Invalid, quoted
from linserve.tables.formats.header import Header, header_of, trimmed_names
from linserve.tables.formats.parts import ColumnRequest, Heading, columns_of
from linserve.tables.read_options import InheritedReading, names_in
from linserve.terms.names import fold


def header_with_repeats(cells: Sequence[object], label: str) -> Header:
    """As `header_of`, but a second area is called area_2."""
    try:
        return header_of(cells, label)
    except Invalid:
        names = trimmed_names(cells)
    taken = set(map(fold, names))
    firsts, uses, repeats = dict[str, str](), Counter[str](), dict[str, str]()
    for index, name in enumerate(names):
        uses[folded := fold(name)] += 1
        first = firsts.setdefault(folded, name)
        if name and uses[folded] > 1:
            while f"{folded}_{uses[folded]}" in taken:
                uses[folded] += 1
            names[index] = f"{name}_{uses[folded]}"
            repeats[names[index]] = first
    return header_of(names, label)._replace(repeats=repeats)


def with_copies(header: Header, frames: Callable[[ColumnRequest], Iterator[pl.DataFrame]]) -> Header:
    """`header` with its `copies`. A table that repeats a name is read for this, until the columns differ."""
    copies = set(header.repeats)
    for columns in map(columns_of, frames(ColumnRequest((), keeps_totals=True, faulty_rows=True))) if copies else ():
        if not (copies := {name for name in copies if columns[name].equals(columns[header.repeats[name]])}):
            break
    return header._replace(copies=frozenset(copies))


def check_repeats(parts: Iterable[Heading], used: Collection[str], reading: InheritedReading, training: bool) -> None:
    """Refuse to use either of two different columns of one name, unless the options mention the second."""
    for part in parts:
        if not (repeats := part.header.repeats):
            continue
        folded, mentioned = set(map(fold, used)), names_in(reading.mentioned)
        for name, first in repeats.items():
            if name in part.header.copies or fold(name) in mentioned or folded.isdisjoint(map(fold, (name, first))):
                continue
            way_out = (
                f"The later one goes by {quoted(name)}: list that in exclude to leave it out, or in features to use it."
                if training
                else "Rename or remove one."
            )
            subject = f"{part.label or 'The table'} has two different columns called {quoted(first)}"
            raise Invalid(f"{subject} (case does not count). {way_out}", "duplicate_column", column=first[:200])
