"""The range and gaps of columns of cells, in a form that merges across blocks."""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.tables.table import Column

# numpy reduces narrow rows slowly, so they are laid side by side up to this width first; or, if few, turned.
FOLDED_WIDTH = 2048


class Extent(NamedTuple):
    """One entry per column. `low` and `high` are NaN where every cell is missing."""

    low: Vector
    high: Vector
    missing: NDArray[np.intp]
    whole: NDArray[np.bool_]


def extent_of(cells: Matrix) -> Extent:
    """`cells` has at least one row."""
    cells = np.asfortranarray(cells) if cells.size <= 4 * FOLDED_WIDTH else cells
    low, high = _reduced(np.minimum, cells), _reduced(np.maximum, cells)
    missing = np.zeros(cells.shape[1], np.intp)
    if np.count_nonzero(gaps := np.isnan(low)):
        holed = cells[:, gaps]
        low[gaps], high[gaps] = _reduced(np.fmin, holed), _reduced(np.fmax, holed)
        missing[gaps] = np.isnan(holed).sum(axis=0)
    whole = ~(np.floor(low) < low)
    if np.count_nonzero(whole):
        candidates = cells if np.count_nonzero(whole) == len(whole) else cells[:, whole]
        whole[whole.copy()] = ~(np.floor(candidates) < candidates).any(axis=0)
    return Extent(low, high, missing, whole)


def number_columns(names: Iterable[str], extent: Extent) -> Iterator[Column]:
    low, high, missing, whole = (values.tolist() for values in extent)
    return map(Column, names, repeat("number"), missing, low, high, whole)


def merged(extents: Iterable[Extent]) -> Extent:
    return reduce(_both, extents)


def _both(a: Extent, b: Extent) -> Extent:
    return Extent(np.fmin(a.low, b.low), np.fmax(a.high, b.high), a.missing + b.missing, a.whole & b.whole)


def _reduced(operation: np.ufunc, cells: Matrix) -> Vector:
    rows, width = cells.shape
    fold = FOLDED_WIDTH // width
    if fold > 1 and rows > 4 * fold and width > 1 and cells.flags.c_contiguous:
        even = rows - rows % fold
        folded = operation.reduce(cells[:even].reshape(-1, fold * width), axis=0)
        cells = np.concatenate([folded.reshape(fold, width), cells[even:]])
    result: Vector = operation.reduce(cells, axis=0)
    return result
