"""Merged cells. A sheet stores the value in a range's first cell only, but shows it for all of them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Range(NamedTuple):
    """Rows and columns count from 0, and `bottom` and `right` are just past the range."""

    top: int
    bottom: int
    left: int
    right: int


class Merges:
    """The cells to copy in `body`, which starts at the sheet's `first_row` and has the sheet's `columns`.

    Only rows that hold something else are filled, so that a merged heading or footnote stays one cell.
    """

    def __init__(self, ranges: Sequence[Range], body: pl.DataFrame, first_row: int, columns: Sequence[int]) -> None:
        # By the column copied from and the column copied to: the rows copied from, and the rows copied to.
        self._copies: dict[tuple[int, int], list[NDArray[np.intp]]] = defaultdict(list)
        index = {column: j for j, column in enumerate(columns)}
        ranges = [each for each in ranges if first_row <= each.top < first_row + body.height and each.left in index]
        filled = sum((series.is_not_null().to_numpy() for series in body), np.zeros(body.height, int)) if ranges else ()
        # Merged ranges cannot overlap, so a file whose ranges cover more than its cells is damaged.
        room = body.height * body.width
        for top, bottom, left, right in ranges:
            start, source = top - first_row, index[left]
            rows = np.arange(start, min(bottom - first_row, body.height))
            targets = range(source, min(source + right - left, body.width))
            if (room := room - len(rows) * len(targets)) < 0:
                raise ValueError("merged ranges overlap")
            rows = rows[np.asarray(filled)[rows] > (rows == start)]
            for target in targets if body[start, source] is not None else ():
                self._copies[source, target].append(np.array([np.full(len(rows), start), rows]))

    def filled(self, columns: Sequence[pl.Series]) -> list[pl.Series]:
        result = list(columns)
        for (source, target), copies in self._copies.items():
            origins, rows = np.concatenate(copies, axis=1)
            if len(rows):
                values, column = columns[source].gather(origins), result[target]
                dtype = column.dtype if column.dtype == values.dtype else pl.String
                order = np.arange(len(column))
                order[rows] = len(column) + np.arange(len(rows))
                result[target] = pl.concat([_cast(column, dtype), _cast(values, dtype)]).gather(order)
        return result


def _cast(series: pl.Series, dtype: pl.DataType | type[pl.DataType]) -> pl.Series:
    if series.dtype == dtype:
        return series
    return series.dt.to_string() if series.dtype == pl.Duration else series.cast(dtype)
