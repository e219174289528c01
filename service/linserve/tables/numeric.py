"""Whole columns that are plain numbers already. They need no survey, and are measured many at a time."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress, islice, repeat
from typing import Any

import numpy as np
import xxhash
from msgspec import Struct

from linserve.arrays import Matrix, Vector
from linserve.tables.arrays import STRIPE_CELLS
from linserve.tables.convert.columns import for_hashing
from linserve.tables.convert.dates import may_hold_digit_dates
from linserve.tables.extent import extent_of, number_columns
from linserve.tables.formats.frames import ColumnsPart, FramePart
from linserve.tables.formats.parts import Chunk, ColumnRequest, Part
from linserve.tables.formats.values import EXACT_INTEGERS
from linserve.tables.plain_numbers import plain_numbers
from linserve.tables.table import Column


class NumericColumns(Struct, frozen=True, gc=False):
    """`stripes` is the array that `cells` is a row of, if the column was copied there with the others."""

    column: Column
    cells: Vector
    digest: bytes
    stripes: Matrix | None


def split_off_plain(part: Part, wanted: ColumnRequest) -> tuple[dict[str, NumericColumns], Iterator[Chunk] | None]:
    """The plain columns of a table that is in memory or is one chunk, and a file's chunks, whose reading has begun.

    The first column, which is usually the target, is always surveyed. That finds the rows.
    """
    names = [name for name in wanted.names[1:] if name not in wanted.verbatim and name not in wanted.dates]
    if isinstance(part, ColumnsPart | FramePart):
        columns = dict(zip(part.header.names, part.columns, strict=True))
        return plain_columns({name: columns[name] for name in names}), None
    chunks = part.chunks(wanted)
    first = list(islice(chunks, 2))
    pieces = first[0].pieces if len(first) == 1 and first[0].rows else {}
    typed = {name: pieces[name] for name in names if name in pieces and pieces[name].codes is None}
    plain = plain_columns({name: piece.values for name, piece in typed.items() if piece.kind in ("number", "point")})
    # One column of each kind is surveyed too, since it shows the table's decimal mark.
    for name in {
        typed[name].kind: name for name, each in plain.items() if each.column.missing < first[0].rows
    }.values():
        del plain[name]
    return plain, _drained(first, chunks)


def _drained(first: list[Chunk], rest: Iterator[Chunk]) -> Iterator[Chunk]:
    while first:
        yield first.pop(0)
    yield from rest


def plain_columns(columns: Mapping[str, Any]) -> dict[str, NumericColumns]:
    """Those of `columns` that qualify. The survey must judge an infinity, a long code or a date such as 20240131."""
    arrays = {name: array for name, column in columns.items() if (array := plain_numbers(column)) is not None}
    if not (names := list(arrays)) or not len(arrays[names[0]]):
        return {}
    found = (plain for stripe in _stripes(names, list(arrays.values())) for plain in _measured(*stripe))
    return {plain.column.name: plain for plain in found}


def side_by_side(plain: Mapping[str, NumericColumns]) -> tuple[list[str], Matrix] | None:
    """The names and the read-only cells of the `plain` columns, if one array holds them and no others."""
    stripes = next(iter(plain.values())).stripes
    if stripes is None or len(stripes) != len(plain):
        return None
    cells = stripes.T
    cells.flags.writeable = False
    return list(plain), cells


def _stripes(names: Sequence[str], columns: Sequence[Any]) -> Iterator[tuple[Sequence[str], Matrix, Matrix | None]]:
    """A few columns at a time, one to a row, and the array that they all share. Long ones stay where they are."""
    step = STRIPE_CELLS // len(columns[0])
    if step < 2:
        for name, column in zip(names, columns, strict=True):
            yield [name], np.ascontiguousarray(column[None], np.float64), None
        return
    copies = np.empty((len(names), len(columns[0])))
    for at in range(0, len(names), step):
        np.concatenate(columns[at : at + step], out=copies[at : at + step].ravel())
        yield names[at : at + step], copies[at : at + step], copies


def _measured(names: Sequence[str], stripe: Matrix, stripes: Matrix | None) -> Iterator[NumericColumns]:
    extent = extent_of(stripe.T)
    digests = map(xxhash.xxh3_128_digest, for_hashing(stripe, bool(extent.missing.any())))
    is_vast = np.maximum(-extent.low, extent.high) >= EXACT_INTEGERS
    is_plain = ~(is_vast | (extent.whole & may_hold_digit_dates(extent.high)))
    return compress(
        map(NumericColumns, number_columns(names, extent), stripe, digests, repeat(stripes)), is_plain.tolist()
    )
