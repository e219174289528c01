"""The exact weighted median of absolute residuals, in bounded memory, by radix selection."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.solvers.design import Batch, Batches
from linserve.solvers.passes import total, weights_of
from linserve.solvers.robust.whitening import Hyperplane

# Floats that are not negative sort as their 63 bits do. Each pass settles this many more of the median's bits.
DIGIT_BITS = 15
MOST_SORTED = 30_000


def median_absolute_residual(batches: Batches, line: Hyperplane, rows: int, weight: float) -> float:
    """The weighted median. Where exactly half of the `weight` lies on each side, it is the middle values' midpoint."""
    prefix, unknown_bits, wanted, rounding = 0, 63, weight / 2, 1e-13 * weight
    while rows > MOST_SORTED and unknown_bits:
        bits = min(DIGIT_BITS, unknown_bits)
        counts, weights = total(batches, partial(_histogram, line, prefix, unknown_bits, bits))
        digit = int(weights.cumsum().searchsorted(wanted - rounding))
        prefix, unknown_bits = prefix << bits | digit, unknown_bits - bits
        rows, wanted = counts[digit], wanted - weights[:digit].sum()
    found = batches.map(partial(_candidates, line, prefix, unknown_bits))
    values, weights = map(np.concatenate, zip(*found, strict=True))
    order = values.argsort()
    middle = weights[order].cumsum().searchsorted([wanted - rounding, wanted + rounding])
    return float(values[order.take(middle, mode="clip")].mean())


def _bits(line: Hyperplane, batch: Batch) -> NDArray[np.int64]:
    return np.abs(line.residuals(batch)).view(np.int64)


def _histogram(
    line: Hyperplane, prefix: int, unknown_bits: int, bits: int, batch: Batch
) -> tuple[NDArray[np.intp], Vector]:
    """The rows and the weight at each next digit, among the values that start with `prefix`."""
    keys = _bits(line, batch)
    inside = keys >> unknown_bits == prefix
    digits = (keys[inside] >> (unknown_bits - bits)) - (prefix << bits)
    weights = np.bincount(digits, weights_of(batch)[inside], 1 << bits).astype(float)
    return np.bincount(digits, minlength=1 << bits), weights


def _candidates(line: Hyperplane, prefix: int, unknown_bits: int, batch: Batch) -> tuple[Vector, Vector]:
    """The distinct values that start with `prefix` and the least one above them, each with its weight."""
    keys = _bits(line, batch)
    starts = keys >> unknown_bits
    chosen = starts == prefix
    if len(above := keys[starts > prefix]):
        chosen |= keys == above.min()
    values, which = np.unique(keys[chosen], return_inverse=True)
    return values.view(np.float64), np.bincount(which, weights_of(batch)[chosen]).astype(float)
