"""Well-formed JSON rows go from bytes to cells without a Python object per value where that can be avoided.

Nothing here refuses anything. None means "not certain", and the general path then reads the same bytes.
"""

import re
import struct
from collections.abc import Iterable
from enum import Enum
from functools import reduce
from itertools import starmap
from operator import or_
from typing import Any, Self
from weakref import finalize

import msgspec
import numpy as np

from linserve.arrays import Matrix
from linserve.caching import cached_property
from linserve.model import Model
from linserve.model.reading.values import days
from linserve.server.codecs.fast.json_arrays import numbers, objects
from linserve.terms.inputs import Input
from linserve.terms.levels import BOOLEAN_LEVELS

WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
NOT_A_FIELD = re.compile(r'["\\\x00-\x1f]')
ARRAY, OBJECT = b"[", b"{"

# By each model's id, for as long as it lives. A WeakKeyDictionary takes several times as long to look in.
_readers: dict[int, "QuickReader"] = {}


class Code(float, Enum):
    """A level that msgspec finds by its spelling, and that is, as a float, the level's code."""

    def __new__(cls, spelling: str | int, code: int) -> Self:
        member = float.__new__(cls, code)
        member._value_ = spelling
        return member


class Days(float):
    """A date that `_days` has turned into a cell."""


class QuickReader:
    """Decoders typed for one model's inputs, so that parsing a row also checks it and encodes its levels."""

    def __init__(self, model: Model) -> None:
        inputs = model.card.inputs
        self._names = model.reader.names
        self._keys = [name.encode() for name in self._names]
        self._unmarked = model.reader.unmarked
        self._types = [_cell_type(column) for column in inputs]
        self._numeric = model.reader.numeric
        self._pack = struct.Struct(f"{len(inputs)}d").pack

    def matrix(self, text: bytes) -> Matrix | None:
        """The cells of a long JSON array that holds only numbers, or only arrays or objects of them."""
        if not self._numeric:
            return None
        if _first(text) == OBJECT:
            return self._by_key(*found) if (found := objects(text)) else None
        cells, width = numbers(text), len(self._names)
        if cells is None or cells.shape[1:] not in (((), (1,)) if width == 1 else ((width,),)):
            return None
        return self._unmarked(cells.reshape(-1, width))

    def json(self, text: bytes) -> Matrix | None:
        """The cells of any JSON array of rows."""
        first = _first(text)
        try:
            rows = self._arrays.decode(text) if first == ARRAY else self._as_arrays(text, first)
        except (ValueError, RecursionError):
            return None
        if not rows:
            return None
        try:
            packed = self._pack(*rows[0]) if len(rows) == 1 else b"".join(starmap(self._pack, rows))
        except struct.error:  # A null, which numpy reads as NaN.
            return self._unmarked(np.array(rows, np.float64))
        return self._unmarked(np.ndarray((len(rows), len(self._names)), np.float64, packed))

    def _by_key(self, keys: list[bytes], values: Matrix) -> Matrix | None:
        if keys == self._keys:
            return self._unmarked(values)
        place = {key: index for index, key in enumerate(keys)}
        # Other keys are ignored, but a body that is not UTF-8 is not JSON.
        if not place.keys() >= set(self._keys) or not all(map(bytes.isascii, place.keys() - self._keys)):
            return None
        return self._unmarked(values.take([place[key] for key in self._keys], axis=1))

    def _as_arrays(self, text: bytes, first: bytes) -> list[Any]:
        if first == OBJECT:
            return list(map(msgspec.structs.astuple, self._objects.decode(text))) if self._objects else []
        return list(zip(self._bare.decode(text))) if len(self._names) == 1 else []

    @cached_property
    def _arrays(self) -> msgspec.json.Decoder[list[Any]]:
        return _decoder(tuple.__class_getitem__(tuple(self._types)))

    @cached_property
    def _objects(self) -> msgspec.json.Decoder[list[Any]] | None:
        if any(map(NOT_A_FIELD.search, self._names)):
            return None
        keys = {f"input{index}": name for index, name in enumerate(self._names)}
        return _decoder(msgspec.defstruct("Row", list(zip(keys, self._types, strict=True)), rename=keys, gc=False))

    @cached_property
    def _bare(self) -> msgspec.json.Decoder[list[Any]]:
        return _decoder(self._types[0])


def quick_reader(model: Model) -> QuickReader:
    reader = _readers.get(id(model))
    if reader is None:
        reader = _readers[id(model)] = QuickReader(model)
        finalize(model, _readers.pop, id(model), None)
    return reader


def _first(text: bytes) -> bytes:
    """The character that opens an array's first element."""
    return text[1:64].lstrip()[:1]


def _decoder(row: Any) -> msgspec.json.Decoder[list[Any]]:
    return msgspec.json.Decoder(list[row], dec_hook=_days)


def _days(_: type, value: object) -> Days:
    return Days(days(value))


def _cell_type(column: Input) -> Any:
    kinds: list[Any] = [float] if column.type == "number" else [Days] if column.type == "date" else []
    if column.type == "category":
        levels = list(enumerate(column.levels))
        kinds += _codes((level, code) for code, level in levels)
        kinds += _codes((int(level), code) for code, level in levels if WHOLE.fullmatch(level))
        # As floats, false and true are the codes of "false" and "true".
        kinds += [bool] if column.levels == BOOLEAN_LEVELS else []
    return reduce(or_, [*kinds, None] if column.imputed or not kinds else kinds)


def _codes(spellings: Iterable[tuple[str | int, int]]) -> list[Any]:
    members = [(f"level{code}", (spelling, code)) for spelling, code in spellings]
    return [Code("Level", members)] if members else []  # type: ignore[arg-type]
