"""Rows that hold the sums or the averages of a group of rows beside them. Arrays in, indexes out.

Evidence is counted in digits, as in `agreement`. An average lies among its terms, so only the digits that are finer
than their spread count.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.tables.formats.layout.agreement import (
    LABELLED_DIGITS,
    LARGEST_SHARE,
    TOLERANCE,
    UNLABELLED_DIGITS,
    Ledger,
    digits_agreeing,
    matching,
    resolution_of,
    spacing_of,
)
from linserve.tables.formats.layout.labels import AVERAGE, GROUP_STATISTIC, TOTAL

# A group without a label may have this many rows. It may have any number if some row is large enough to be its sum.
GROUP_ROWS = 500
# Groups may be nested this deep.
LEVELS = 3

# Given rows and terms, the digits to which the first row sums up two terms, the next row three, and so on.
Agreement = Callable[[Matrix, Matrix], Vector]


class Groups(NamedTuple):
    """The unlabelled rows that sum up consecutive groups from one end of a table, and whether they reach the other."""

    ends: Indices
    digits: float
    is_whole: bool


def labelled_averages(ledger: Ledger) -> Mask:
    """Rows such as "North Average" that are the means of their groups, with any such as "North Max" beside them."""
    is_average = matching(ledger.labels, AVERAGE)
    found = np.zeros(len(is_average), bool)
    if not is_average.any():
        return found
    # Consecutive labelled rows share a number.
    block, is_statistic = np.cumsum(ledger.labels == ""), matching(ledger.labels, GROUP_STATISTIC)
    is_statistic &= np.isin(block, block[is_average])
    is_term = ~(is_statistic | matching(ledger.labels, TOTAL))
    for _ in range(LEVELS):
        at = np.flatnonzero(is_average & ~found)
        if not len(at) or not is_term.any():
            break
        digits, agrees = _best_means(ledger.amounts[at], ledger.amounts[is_term], is_term.cumsum(dtype=np.intp)[at])
        # All rows with one label share a verdict, since it may be a level such as the rating Average.
        label = np.unique(ledger.labels[at], return_inverse=True)[1]
        is_report = found.any() or (2 * agrees.sum() > len(at) and digits.sum() - len(at) / 2 > LABELLED_DIGITS)
        is_sure = is_report | (np.bincount(label, digits) >= UNLABELLED_DIGITS)
        if not (new := (is_sure & (2 * np.bincount(label, agrees) > np.bincount(label)))[label]).any():
            break
        found[at[new]] = True
    return found | (is_statistic & ~is_average & np.isin(block, block[found]))


def unlabelled_groups(amounts: Matrix) -> Groups:
    """The best evidence of sums or means that close each group or, reading upwards, that open it."""
    best = Groups(np.empty(0, np.intp), 0.0, False)
    for agreement, longest in _searches(amounts):
        for order in (slice(None), slice(None, None, -1)):
            groups = _groups(amounts[order], agreement, longest)
            if (groups.is_whole, groups.digits) > (best.is_whole, best.digits):
                best = groups._replace(ends=np.arange(len(amounts))[order][groups.ends])
    return best


def shows_groups(head: Ledger) -> bool:
    """Whether a long table's first rows give reason to search all of it. Its first row may be the grand total."""
    amounts = head.amounts
    if len(amounts) < 4 or not amounts.size:
        return False
    if any(head.labels) and labelled_averages(head).any():
        return True
    if 2 * (np.abs(amounts[0]) > np.abs(amounts[1:]).sum(axis=0)).mean() >= 1:
        return True
    for agreement, longest in _searches(amounts):
        runs = (amounts[first : first + longest] for first in (0, 1))
        opening = max(agreement(np.broadcast_to(run[0], run[2:].shape), run[1:]).max() for run in runs)
        if max(opening, _groups(amounts, agreement, longest).digits) >= UNLABELLED_DIGITS - 1:
            return True
    return False


def _searches(amounts: Matrix) -> list[tuple[Agreement, int]]:
    """Each statistic, and the most rows that one of its groups may have."""
    is_outsized = len(amounts) > GROUP_ROWS and ((sizes := np.abs(amounts)).max(axis=0) > 50 * sizes.mean(axis=0)).any()
    return [(_as_sums, len(amounts) if is_outsized else GROUP_ROWS), (_as_means, GROUP_ROWS)]


def _groups(amounts: Matrix, agreement: Agreement, longest: int) -> Groups:
    """Groups from the first row on, each closed by a row that sums it up. One row may be left over."""
    ends, digits, start, rows = list[int](), 0.0, 0, GROUP_ROWS
    # A group that repeats an earlier one is no new evidence: the doses 1, 2, 3 may recur all through an experiment.
    seen = set[bytes]()
    while len(run := amounts[start : start + rows]) > 1:
        agreeing = agreement(run[2:], run[:-1]) if len(run) > 2 else np.zeros(0)
        if agreeing.any():
            # The best row, since an earlier one may come near by chance. The last may be the whole table's average.
            hit = int((agreeing[:-1] if agreeing[:-1].any() else agreeing).argmax())
            length, evidence = 3 + hit, agreeing[hit]
        elif (rows >= GROUP_ROWS or len(run) < rows) and (digits or not start) and _repeats(run[1], run[0]):
            length, evidence = 2, 0
        elif len(run) == rows < longest:
            rows *= 8
            continue
        else:
            break
        if (figures := run[:length].tobytes()) not in seen:
            seen.add(figures)
            digits += evidence
        start, rows = start + length, max(4 * length, 32)
        ends.append(start - 1)
    is_whole = len(seen) > 1 and len(amounts) - start < 2 and digits >= UNLABELLED_DIGITS
    # It may sum up the whole table.
    if is_whole and start < len(amounts):
        terms = np.delete(amounts[:start], ends, axis=0)
        ends += [start] if agreement(np.broadcast_to(amounts[start], terms[1:].shape), terms)[-1] else []
    return Groups(np.array(ends, np.intp), digits, is_whole)


def _repeats(row: Vector, only: Vector) -> bool:
    """Whether a row sums up a group that has `only` one."""
    return bool(row.any() and ((row == only) | (row == 0)).all())


def _as_sums(rows: Matrix, terms: Matrix) -> Vector:
    sums, sizes = terms.cumsum(axis=0)[1:], np.abs(rows)
    is_near = np.abs(rows - sums) < TOLERANCE * sizes
    if len(_in_most_columns(is_near, rows)):
        is_near &= np.maximum.accumulate(np.abs(terms), axis=0)[1:] < LARGEST_SHARE * sizes
    digits = np.zeros(len(rows))
    if len(hits := _in_most_columns(is_near, rows)):
        digits[hits] = digits_agreeing(rows[hits], sums[hits]).sum(axis=1)
    return digits


def _as_means(rows: Matrix, terms: Matrix) -> Vector:
    means = terms.cumsum(axis=0)[1:] / np.arange(2, len(terms) + 1)[:, None]
    digits = np.zeros(len(rows))
    if len(hits := _in_most_columns(np.abs(rows - means) < np.ptp(terms, axis=0) / 100, rows)):
        spreads = (np.maximum.accumulate(terms, axis=0) - np.minimum.accumulate(terms, axis=0))[1:][hits]
        found, agrees = _mean_digits(rows[hits], means[hits], spreads, spacing_of(terms) / (hits + 2)[:, None])
        # Each row before this one was a chance to agree.
        found -= np.log10(hits + 1)
        digits[hits] = np.where(agrees & (found > LABELLED_DIGITS), found, 0)
    return digits


def _in_most_columns(is_near: Mask, rows: Matrix) -> Indices:
    """The rows that are near in two columns, or in the only one, and in half of those that they fill."""
    columns = is_near.sum(axis=1)
    hits: Indices = (columns >= min(2, max(1, rows.shape[1]))).nonzero()[0]
    return hits.compress(2 * columns[hits] >= np.count_nonzero(rows[hits], axis=1)) if len(hits) else hits


def _best_means(rows: Matrix, terms: Matrix, places: Indices) -> tuple[Vector, Mask]:
    """As `_mean_digits`, for the run of terms above or below each row. `places` counts the terms above each."""
    starts = np.unique(np.append(places[places < len(terms)], 0))
    sums, filled = (np.add.reduceat(each, starts) for each in (terms, (terms != 0).astype(np.intp)))
    spreads = np.maximum.reduceat(terms, starts) - np.minimum.reduceat(terms, starts)
    below, spacing = starts.searchsorted(places), spacing_of(terms)
    best, agrees = np.zeros(len(rows)), np.zeros(len(rows), bool)
    for run in (np.maximum(below - 1, 0), np.minimum(below, len(starts) - 1)):
        # A 0 may be a gap, which an average leaves out.
        for counts in (np.diff(starts, append=len(terms))[:, None], np.maximum(filled, 1)):
            digits, is_mean = _mean_digits(rows, (sums / counts)[run], spreads[run], spacing / counts[run])
            best, agrees = np.maximum(best, digits * is_mean), agrees | is_mean
    return best, agrees


def _mean_digits(rows: Matrix, means: Matrix, spreads: Matrix, steps: Matrix) -> tuple[Vector, Mask]:
    """For each row, the digits that the means confirm, and whether most of its figures agree to their last digit.

    `spreads` are the ranges of the terms, and `steps` the distances between the means that such terms can have.
    """
    resolution = resolution_of(rows)
    agrees = (rows != 0) & (np.abs(rows - means) <= 0.75 * resolution)
    digits = np.log10(np.maximum(spreads / (4 * np.maximum(resolution, steps)), 1)) * agrees
    return digits.sum(axis=1), 2 * agrees.sum(axis=1) > np.count_nonzero(rows, axis=1)
