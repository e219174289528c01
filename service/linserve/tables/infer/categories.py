"""The levels of a category, from the texts that its column holds."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from linserve.errors import listed, quoted
from linserve.tables.convert.markers import STANDARD
from linserve.terms.levels import BOOLEAN_LEVELS, NUMBER, level_key
from linserve.terms.notes import Note


class Levels(NamedTuple):
    """A category's levels. `codes` maps each spelling to its level's index; one that is not there is missing."""

    levels: tuple[str, ...]
    codes: dict[str, float]
    notes: tuple[Note, ...] = ()


def boolean_levels(texts: Mapping[str, int]) -> Levels:
    codes = {text: float(BOOLEAN_LEVELS.index(text.lower())) for text in texts if text.lower() in BOOLEAN_LEVELS}
    return Levels(BOOLEAN_LEVELS, codes)


def levels_of(name: str, texts: Counter[str], as_typed: bool, is_target: bool) -> Levels:
    """Spellings of one level go by the commonest of them."""
    groups = defaultdict(list)
    for text in sorted(texts, key=lambda text: (-texts[text], text)):
        if not (is_target and text.lower() in STANDARD):
            groups[_composed(text) if as_typed else level_key(text)].append(text)
    spellings = {_composed(group[0]): group for group in groups.values()}
    levels = sort_levels(spellings)
    codes = {text: float(code) for code, level in enumerate(levels) for text in spellings[level]}
    notes = []
    if merged := [group for level in levels if len(group := sorted(set(map(_composed, spellings[level])))) > 1]:
        message = (
            f"In {quoted(name)}, spellings such as {listed(merged[0])} are one level, since they differ only in case, "
            "width, spacing or a closing mark. List the column in categorical to keep them apart."
        )
        notes.append(Note("levels_merged", message, name))
    if not as_typed and (alike := _look_alike(levels)):
        message = f"In {quoted(name)}, {listed(alike)} look alike but are two levels. If they are one, fix the cells."
        notes.append(Note("similar_levels", message, name))
    return Levels(tuple(levels), codes, tuple(notes))


def _look_alike(levels: Sequence[str]) -> tuple[str, ...]:
    """The first two that differ only in a form such as ², or in the closing punctuation of a code."""
    seen: dict[str, str] = {}
    for level in levels:
        key = level_key(" ".join(unicodedata.normalize("NFKC", level).rstrip(".,;。").split()))
        if (first := seen.setdefault(key, level)) != level:
            return first, level
    return ()


def sort_levels(levels: Collection[str]) -> list[str]:
    """By value when all are numbers, and otherwise by alphabet."""
    return sorted(levels, key=_by_value if all(map(NUMBER.fullmatch, levels)) else _by_alphabet)


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _by_value(level: str) -> tuple[Decimal, str]:
    return Decimal(level), level


def _by_alphabet(level: str) -> tuple[str, str]:
    """As R sorts in an English locale: by letter, then by accent, then lower case first."""
    letters = "".join(c for c in unicodedata.normalize("NFD", level) if not unicodedata.combining(c))
    return letters.casefold(), level.swapcase()
