"""How well a row's figures agree with a sum of other rows.

Evidence is counted in the significant digits that agree, over all the row's columns. A row labelled as a total needs
few of them, and an unlabelled one more than chance could give.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector

LABELLED_DIGITS = 2
UNLABELLED_DIGITS = 6
# A total is often worked out before its terms are rounded.
TOLERANCE = 0.005
# With fewer terms than this, agreeing in one column may be chance.
ADDENDS = 5
# One term that is nearly the whole of an unlabelled sum is more likely a repeated outlier.
LARGEST_SHARE = 0.95
SCALES = 10.0 ** np.arange(7)


class Ledger(NamedTuple):
    """A table's amounts, with 0 for a gap. An entry is one row, or the sum of several `rows` that cannot be totals.

    `labels` holds the cell that may name a row as a total or a statistic, or "".
    """

    amounts: Matrix
    rows: NDArray[np.intp]
    labels: NDArray[np.object_]


def resolution_of(values: Matrix) -> Matrix:
    """The unit of each value's last decimal, down to a millionth."""
    scaled = values[..., None] * SCALES
    is_whole = np.abs(scaled - np.round(scaled)) < 1e-6
    return np.asarray(1 / SCALES[np.where(is_whole.any(axis=-1), is_whole.argmax(axis=-1), -1)])


def spacing_of(amounts: Matrix) -> Vector:
    """Each column's least gap. Among multiples of a price, a match proves less than its digits say."""
    gaps = np.diff(np.sort(amounts, axis=0), axis=0)
    return np.asarray(np.where(gaps > 1e-9, gaps, np.inf).min(axis=0, initial=np.inf))


def digits_agreeing(values: Matrix, sums: Matrix, tolerance: float = TOLERANCE) -> Matrix:
    """The significant digits of each value that its sum confirms; 0 where the two differ."""
    resolution = resolution_of(values)
    error, size = np.abs(values - sums), np.abs(values)
    agrees = (size > 0) & (error <= np.maximum(tolerance * size, 0.5001 * resolution))
    return np.where(agrees, np.log10(np.maximum(size / np.maximum(resolution, 2 * error), 1.1)), 0)


def matching(labels: NDArray[np.object_], pattern: str) -> Mask:
    chosen = {label for label in set(labels) if label and re.search(pattern, label)}
    return np.fromiter(map(chosen.__contains__, labels), bool, len(labels))
