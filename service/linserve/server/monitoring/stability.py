"""The population stability index of live values against training values, with sampling noise discounted.

Arrays in, arrays out. A *histogram* has a row per feature and BINS columns: below the training range, up to ten
bins within it, above it, and last the missing values.
"""

import math

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.metrics.chi_squared import chi_squared_quantile

INNER_BINS = 10
BINS = INNER_BINS + 3
ROWS_PER_BIN = 20
# Standard deviations that an index must stand above what chance alone gives: about one in a million.
SIGNIFICANT = 4.75
# The share that stands in for none at all, since the index takes logarithms.
EMPTY_SHARE = 1e-4
# This many refusals are put down to someone trying a request by hand.
STRAY_REFUSALS = 2


def edges_of(values: Vector) -> Vector:
    """BINS - 2 edges, padded with infinity, that split training values into bins of about equal share.

    Edges fall between values, never on one, so that rounding cannot move a repeated value across.
    """
    edges = np.full(BINS - 2, np.inf)
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    if not len(distinct):
        return edges
    rounding = 1e-12 * np.abs(distinct).max() + np.finfo(float).tiny
    gaps = np.flatnonzero(np.diff(distinct) > 4 * rounding)
    if len(gaps) >= INNER_BINS:
        bins = min(max(counts.sum() // ROWS_PER_BIN, 2), INNER_BINS)
        below = np.cumsum(counts)[gaps] / counts.sum()
        gaps = gaps[np.unique(np.abs(below - np.arange(1, bins)[:, None] / bins).argmin(axis=1))]
    inner = distinct[gaps] / 2 + distinct[gaps + 1] / 2
    edges[: len(inner) + 2] = [distinct[0] - rounding, *inner, distinct[-1] + rounding]
    return edges


def histogram(values: Matrix, edges: Matrix) -> Matrix:
    """Counts of `values` (rows, features) between `edges` (features, BINS - 2)."""
    bins = np.zeros(values.shape, np.intp)
    for edge in edges.T:
        bins += values > edge
    bins[np.isnan(values)] = BINS - 1
    flat = (bins + BINS * np.arange(len(edges))).ravel()
    return np.bincount(flat, minlength=BINS * len(edges)).reshape(-1, BINS).astype(np.float64)


def seen_once(codes: Vector, edges: Vector) -> Vector:
    """A category's histogram of the levels that only one training row has."""
    levels, counts = np.unique(codes, return_counts=True)
    return histogram(levels[counts == 1, None], edges[None]).ravel()


def stability_index(training: Matrix, live: Matrix, live_rows: float, once: Matrix) -> Vector:
    """sum((a - e) * log(a / e)) over each feature's bins, less what chance adds, and 0 if chance could explain it.

    For n training and m independent `live_rows` of one population, the index is about chi-squared times 1/n + 1/m.
    """
    rows = training[0].sum()
    live = _excusing_new_levels(live / live.sum(axis=1, keepdims=True), once, rows)
    # The same share is added to both sides, so that a bin empty in both adds nothing.
    floor = 0.5 / min(rows, live_rows)
    expected, actual = training / rows + floor, live + floor
    index = ((actual - expected) * np.log(actual / expected)).sum(axis=1)
    freedom = np.maximum(np.count_nonzero(training + live, axis=1) - 1, 1)
    unit = 1 / rows + 1 / live_rows
    return np.where(index > unit * chi_squared_quantile(SIGNIFICANT, freedom), index - unit * freedom, 0.0)


def refusal_index(refused: int, requests: int) -> float:
    """What refused values add to an input's index: they are a bin of their own, which no training row is in.

    It passes 0.1 when about 2% of requests are refused, and 0.25 at about 4%.
    """
    share = (refused - STRAY_REFUSALS) / requests
    return share * math.log(share / (1 - share) / EMPTY_SHARE) if share > EMPTY_SHARE else 0.0


def _excusing_new_levels(shares: Matrix, once: Matrix, rows: float) -> Matrix:
    """Unshifted rows have unseen levels about as often as training rows had a level seen `once` (Good and Turing).

    Unseen levels fall in the first bin. Up to that share of them, plus its noise, moves to where those levels fell.
    """
    singles = once.sum(axis=1, keepdims=True)
    excused = np.minimum(shares[:, :1], (singles + 3 * np.sqrt(singles)) / rows)
    moved: Matrix = excused * (once / np.maximum(singles, 1) - (np.arange(BINS) == 0))
    return shares + moved
