"""Which reader takes a table that is in memory: arrays, a frame, rows or columns."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from linserve.tables.arrays import input_names
from linserve.tables.data import Arrays, Records
from linserve.tables.formats.frames import ColumnsPart, FramePart
from linserve.tables.formats.header import Header, header_of
from linserve.tables.formats.parts import Part
from linserve.tables.formats.records import records_part
from linserve.tables.formats.repeats import header_with_repeats, with_copies
from linserve.tables.plain_numbers import is_plain_type

MANY_COLUMNS, SHORT_COLUMN = 50, 10_000


def memory_part(data: Any) -> Part:
    if isinstance(data, Arrays):
        names, columns = _named_columns(data.X) if hasattr(data.X, "columns") else (None, list(data.X.T))
        return ColumnsPart(
            "", header_of([*(names or input_names(len(columns))), data.target], "X with y"), [*columns, data.y]
        )
    if isinstance(data, pl.LazyFrame | pl.DataFrame):
        return FramePart(data.collect() if isinstance(data, pl.LazyFrame) else data)
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        names, columns = _named_columns(data)
        part = ColumnsPart("", _frame_header(tuple(map(str, names))), columns)
        return replace(part, header=with_copies(part.header, part.frames))
    return records_part(data.value if isinstance(data, Records) else data)


@lru_cache(maxsize=2)
def _frame_header(names: tuple[str, ...]) -> Header:
    """A wide frame is often fitted many times, and checking its names is a good part of each fit."""
    return header_with_repeats(names, "The table")


def _named_columns(frame: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(frame, pl.DataFrame):
        return frame.columns, frame.get_columns()
    if frame.shape[1] < MANY_COLUMNS or len(frame) > SHORT_COLUMN:
        return frame.columns.tolist(), [column for _, column in frame.items()]
    # pandas takes longer to hand out a short column than to copy it, so those of one numeric type come together.
    dtypes, arrays = frame.dtypes.tolist(), dict[int, Any]()
    numeric = [dtype for dtype in set(dtypes) if isinstance(dtype, np.dtype) and is_plain_type(dtype)]
    if numeric and len(set(dtypes)) == 1:
        return frame.columns.tolist(), list(frame.to_numpy().T)
    for dtype in numeric:
        places = [place for place, own in enumerate(dtypes) if own == dtype]
        arrays.update(zip(places, frame.iloc[:, places].to_numpy().T, strict=True))
    return frame.columns.tolist(), [arrays[j] if j in arrays else frame.iloc[:, j] for j in range(len(dtypes))]
