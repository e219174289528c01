"""Columns in memory that are plain numbers already. They need no survey, and are measured many at a time."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import xxhash

from linserve.arrays import Vector
from linserve.tables.arrays import STRIPE_CELLS, is_numeric
from linserve.tables.convert.columns import for_hashing
from linserve.tables.extent import extent_of, number_columns
from linserve.tables.formats.values import EXACT_INTEGERS
from linserve.tables.table import Column


class Plain(NamedTuple):
    column: Column
    cells: Vector
    digest: bytes


def plain_columns(columns: Mapping[str, Any]) -> dict[str, Plain]:
    """Those of `columns` that qualify. An infinity or a long code is left for the survey, which knows what to say."""
    arrays = {name: array for name, column in columns.items() if (array := _numbers(column)) is not None}
    if not (names := list(arrays)):
        return {}
    step = max(1, STRIPE_CELLS // len(arrays[names[0]]))
    found = (plain for at in range(0, len(names), step) for plain in _measured(names[at : at + step], arrays))
    return {plain.column.name: plain for plain in found if not _is_vast(plain.column)}


def _is_vast(column: Column) -> bool:
    return max(-column.low, column.high) >= EXACT_INTEGERS


def _numbers(column: Any) -> Any:
    if isinstance(column, pl.Series):
        column = column.cast(pl.Float64).to_numpy() if column.dtype.is_float() or column.dtype.is_integer() else None
    elif hasattr(column, "iloc") and isinstance(column.dtype, np.dtype):
        column = column.to_numpy()
    return column if type(column) is np.ndarray and is_numeric(column) and len(column) else None


def _measured(names: Sequence[str], arrays: Mapping[str, Any]) -> Iterator[Plain]:
    own = [arrays[name] for name in names]
    cells = np.ascontiguousarray(own if len(own) > 1 else own[0][None], np.float64)
    extent = extent_of(cells.T)
    digests = map(xxhash.xxh3_128_digest, for_hashing(cells, bool(extent.missing.any())))
    return map(Plain, number_columns(names, extent), cells, digests)
