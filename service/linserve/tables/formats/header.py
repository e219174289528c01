"""What a table's columns are called."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from linserve.errors import Invalid, quoted
from linserve.tables import limits
from linserve.terms.names import fold

Row = Sequence[str]

FIGURE = re.compile(r"[\W_]*[0-9][0-9\W_]*(?:[eE][+-]?[0-9]+)?")
# What pandas calls an index that it saved without a name.
PLACEHOLDER = re.compile(r"Unnamed: [0-9]+(?:\.[0-9]+)?|__index_level_[0-9]+__|")


class Header(NamedTuple):
    """A table's column names, which are distinct.

    `repeats` maps each name that was numbered, such as area_2, to the earlier one that it repeated. Its `copies` repeat
    that column's cells too.
    """

    names: list[str]
    unnamed: frozenset[str] = frozenset()
    repeats: Mapping[str, str] = {}
    copies: frozenset[str] = frozenset()


def trimmed_names(cells: Sequence[object]) -> list[str]:
    return [str(cell).encode(errors="replace").decode().strip().strip("\ufeff\u200b") for cell in cells]


def header_of(cells: Sequence[object], label: str) -> Header:
    """Trimmed, distinct names; a column without one is called column_N."""
    limits.check_columns(label, len(cells))
    names, seen = trimmed_names(cells), set[str]()
    for name in filter(None, names):
        if (folded := fold(name)) in seen:
            message = f"{label} has two columns called {quoted(name)} (case does not count). Rename or remove one."
            raise Invalid(message, "duplicate_column", column=name[:200])
        seen.add(folded)
    unnamed = set()
    for index, name in enumerate(names):
        if PLACEHOLDER.fullmatch(name):
            names[index] = name or f"column_{index + 1}"
            while not name and names[index] in seen:
                names[index] += "_"
            unnamed.add(names[index])
    return Header(names, frozenset(unnamed))


def numbered(columns: int, label: str) -> Header:
    """The names of a table that has no header. Unlike a blank name in a header, these are no reason to be left out."""
    return header_of([f"column_{number}" for number in range(1, columns + 1)], label)


def filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def reach(row: Row) -> int:
    """The length of a row without its trailing blanks."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1].strip()), 0)
