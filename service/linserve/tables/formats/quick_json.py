"""JSON decoded by msgspec, which is several times as fast as the standard decoder but hides a repeated key.

Each function gives None unless the text is valid and sure to repeat no key. The standard decoder then says why.
"""

from collections.abc import Callable, Mapping
from itertools import chain
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np

from linserve.arrays import Vector
from linserve.caching import cached_property
from linserve.tables.formats.values import EXACT_INTEGERS

# Given the type of a row, it decodes the rows.
RowDecoder = Callable[[Any], list[Any]]
# A larger number may be a long code, which has to keep its digits.
ExactFloat = Annotated[float, msgspec.Meta(gt=-EXACT_INTEGERS, lt=EXACT_INTEGERS)]


class UniformRows:
    """Rows that all have the keys of the first, and a number or null wherever that has a float."""

    def __init__(self, rows: list[Any], fields: Mapping[str, str], floats: list[str]) -> None:
        self._rows, self._fields, self._floats = rows, fields, floats

    def values(self, key: str) -> list[Any]:
        return list(map(attrgetter(self._fields[key]), self._rows)) if key in self._fields else [None] * len(self._rows)

    def column(self, key: str) -> Vector | list[Any]:
        """As `values`, but floats come as an array."""
        return self._arrays[key] if key in self._arrays else self.values(key)

    @cached_property
    def _arrays(self) -> dict[str, Vector]:
        if not self._floats:
            return {}
        # Row by row is the order in memory, and several times as fast as column by column.
        by_row = map(attrgetter(*map(self._fields.__getitem__, self._floats)), self._rows)
        cells = np.fromiter(chain.from_iterable(by_row) if self._floats[1:] else by_row, np.float64)
        return dict(zip(self._floats, np.ascontiguousarray(cells.reshape(len(self._rows), -1).T), strict=True))


def uniform_rows(text: str, first: Mapping[str, Any], decode: RowDecoder) -> UniformRows | None:
    """The rows in `text`, if they are all like the `first`. It makes no dictionaries."""
    fields = {key: f"f{index}" for index, key in enumerate(first)}
    floats = [key for key, value in first.items() if type(value) is float]
    types: dict[str, Any] = dict.fromkeys(fields.values(), Any)
    types |= dict.fromkeys(map(fields.__getitem__, floats), ExactFloat | None)
    try:
        rename = dict(zip(fields.values(), fields, strict=True))
        rows = decode(msgspec.defstruct("Row", types.items(), rename=rename, forbid_unknown_fields=True, gc=False))
    except (ValueError, RecursionError):
        return None
    return UniformRows(rows, fields, floats) if _has_keys(text, len(fields) * len(rows)) else None


def flat_rows(text: str, decode: RowDecoder) -> list[dict[str, Any]] | None:
    """The row objects in `text`, whatever their keys."""
    try:
        rows = decode(dict[str, Any])
    except (ValueError, RecursionError):
        return None
    return rows if _has_keys(text, sum(map(len, rows))) else None


def shallow_document(text: str) -> Any:
    """A list of rows, or an object whose values are single values, columns or lists of rows."""
    try:
        document = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return None
    keys = _keys_in(document) + (sum(map(_keys_in, document.values())) if type(document) is dict else 0)
    return document if _has_keys(text, keys) else None


def _keys_in(value: Any) -> int:
    """Those of an object, or of a list of objects. None is counted that was not in the text."""
    if type(value) is list and value and type(value[0]) is dict:
        return sum(len(row) for row in value if type(row) is dict)
    return len(value) if type(value) is dict else 0


def _has_keys(text: str, keys: int) -> bool:
    # Every key is followed by a colon, and more exactly by one of these, so neither can be fewer than the keys were.
    return keys == text.count(":") or keys == sum(map(text.count, ('":', " :", "\t:", "\n:")))
