"""Which rows add up other rows. Arrays in, a mask out.

Evidence is counted in the significant digits to which a row agrees with a sum, over all its columns. A row labelled
as a total needs few of them, and an unlabelled one more than chance could give.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.tables.formats.layout.labels import ANY_TOTAL, BARE_TOTAL, STATISTIC

LABELLED_DIGITS = 2
UNLABELLED_DIGITS = 6
# A total is often worked out before its terms are rounded.
TOLERANCE = 0.005
# With fewer terms than this, agreeing in one column may be chance.
ADDENDS = 5
# One term that is nearly the whole of an unlabelled sum is more likely a repeated outlier.
LARGEST_SHARE = 0.95
# An outer total may span this many inner ones, and a group without a label this many rows.
INNER_TOTALS = 64
GROUP_ROWS = 500
SCALES = 10.0 ** np.arange(7)


class Ledger(NamedTuple):
    """A table's amounts, with 0 for a gap. An entry is one row, or the sum of several `rows` that cannot be totals.

    `labels` holds the cell that may name a row as a total or a statistic, or "".
    """

    amounts: Matrix
    rows: NDArray[np.intp]
    labels: NDArray[np.object_]


def total_rows(ledger: Ledger, is_told: bool) -> Mask:
    """`is_told` says that the table is known to have totals, so that a last row of sums needs no more evidence."""
    found = np.zeros(len(ledger.rows), bool)
    if any(ledger.labels):
        found = _labelled(ledger)
        found |= _closing(ledger, found)
    elif not _has_outsized_row(ledger):
        return found
    rest = np.flatnonzero(~found)
    for order in (rest, rest[::-1]):
        if groups := _group_ends(ledger.amounts[order], ledger.rows[order]):
            found[order[groups]] = True
            break
    rest = np.flatnonzero(~found)
    found[rest[_grand_total(ledger.amounts[rest], ledger.rows[rest], is_told)]] = True
    return found


def _has_outsized_row(ledger: Ledger) -> bool:
    """A quick test that most tables fail, and one with unlabelled totals cannot.

    Either a row is half of a column's sum, or the first group from either end has a row that adds it up.
    """
    amounts = ledger.amounts
    sums = amounts.sum(axis=0)
    runs = (amounts[:GROUP_ROWS], amounts[: -GROUP_ROWS - 1 : -1])
    if any(
        ((np.abs(2 * run - np.cumsum(run, axis=0)) < TOLERANCE * np.abs(run)).sum(axis=1) > 1).any() for run in runs
    ):
        return True
    ends = np.array([amounts.max(axis=0), amounts.min(axis=0), amounts[-1]])
    return bool(((np.abs(2 * ends - sums) <= TOLERANCE * np.abs(ends) + 1) & (ends != 0)).any())


def digits_agreeing(values: Matrix, sums: Matrix, tolerance: float = TOLERANCE) -> Matrix:
    """The significant digits of each value that its sum confirms; 0 where the two differ."""
    scaled = values[..., None] * SCALES
    is_whole = np.abs(scaled - np.round(scaled)) < 1e-6
    resolution = 1 / SCALES[np.where(is_whole.any(axis=-1), is_whole.argmax(axis=-1), -1)]
    error, size = np.abs(values - sums), np.abs(values)
    agrees = (size > 0) & (error <= np.maximum(tolerance * size, 0.5001 * resolution))
    return np.where(agrees, np.log10(np.maximum(size / np.maximum(resolution, 2 * error), 1.1)), 0)


def _matching(labels: NDArray[np.object_], pattern: str) -> Mask:
    chosen = {label for label in set(labels) if label and re.search(pattern, label)}
    return np.fromiter(map(chosen.__contains__, labels), bool, len(labels))


def _labelled(ledger: Ledger) -> Mask:
    """Labelled rows that are the sums of the rows above or below them. All rows with one label share a verdict."""
    at = np.flatnonzero(_matching(ledger.labels, ANY_TOTAL))
    found = np.zeros(len(ledger.rows), bool)
    if not len(at):
        return found
    is_bare = _matching(ledger.labels[at], BARE_TOTAL)
    filled = np.count_nonzero(ledger.amounts[at], axis=1)
    label = np.unique(ledger.labels[at], return_inverse=True)[1]
    # At first no labelled row is a term. Then those that were not totals are, such as a shop called Total Wine.
    terms = ledger.labels == ""
    terms |= ~np.isin(np.arange(len(terms)), at) & (np.arange(len(terms)) < _closing_start(ledger))
    for _ in range(3):
        digits, columns, addends = _best_runs(ledger, at, terms)
        is_sum = (columns > 0) & (addends > 1)
        is_sure = is_sum & (is_bare | (columns > 1) | (2 * columns > filled) | (addends >= ADDENDS))
        agrees = is_sum | found[at] | ((columns == filled) & (columns > 0))
        is_report = 2 * is_sum.sum() >= agrees.sum() > len(at) / 2 and (is_sum.sum() > 1 or is_sure.any())
        evidence = digits[is_sum].sum() - np.count_nonzero(~agrees & ~is_bare)
        if not (is_report and evidence >= LABELLED_DIGITS and _stand_out(ledger, at[agrees])):
            agrees = found[at] | (is_sure & (digits >= LABELLED_DIGITS + np.log10(len(at))))
        found[at] = (2 * np.bincount(label, agrees) > np.bincount(label))[label]
        if found[at].all() or np.array_equal(terms[at], ~found[at]):
            break
        terms[at] = ~found[at]
    return found


def _stand_out(ledger: Ledger, at: NDArray[np.intp]) -> bool:
    """Whether these rows hold some column's largest value by a margin, as totals do."""
    sizes = np.abs(ledger.amounts) / ledger.rows[:, None]
    is_other = ~np.isin(np.arange(len(sizes)), at) & ~_matching(ledger.labels, BARE_TOTAL)
    return bool((LARGEST_SHARE * sizes[at].max(axis=0) > sizes[is_other].max(axis=0, initial=0)).any())


def _best_runs(ledger: Ledger, at: NDArray[np.intp], terms: Mask) -> Matrix:
    """For each of the rows `at`, the digits, columns and addends of the run of `terms` that it best agrees with.

    A run lies next to the row and ends at another of these rows or at the table's edge, or is the whole table.
    """
    entries = np.column_stack([ledger.amounts, ledger.rows]) * terms[:, None]
    running = np.concatenate([np.zeros((1, entries.shape[1])), np.cumsum(entries, axis=0)])
    edges, own = np.concatenate([[-1], at, [len(terms)]]), np.arange(1, len(at) + 1)
    best = np.zeros((3, len(at)))
    # Among few and widely spaced values, such as multiples of a price, a match proves less than its digits say.
    gaps = np.diff(np.sort(ledger.amounts, axis=0), axis=0)
    spacing = np.where(gaps > 1e-9, gaps, np.inf).min(axis=0, initial=np.inf)
    most = np.log10(np.maximum(np.abs(ledger.amounts[at]) / spacing, 1.1))

    def consider(run: Matrix, tries: int) -> None:
        near = np.abs(ledger.amounts[at] - run[:, :-1]) <= np.maximum(TOLERANCE * np.abs(run[:, :-1]) * 2, 1)
        rows = np.flatnonzero(near.any(axis=1) & (run[:, -1] > 0))
        digits = np.minimum(digits_agreeing(ledger.amounts[at[rows]], run[rows, :-1]), most[rows])
        tried = np.array([digits.sum(axis=1) - np.log10(tries), np.count_nonzero(digits, axis=1), run[rows, -1]])
        best[:, rows] = np.where(tried[0] > best[0, rows], tried, best[:, rows])

    for step in range(1, min(len(at), INNER_TOTALS, 1 + 10**6 // len(at)) + 1):
        consider(running[at] - running[edges[np.maximum(own - step, 0)] + 1], step)
        consider(running[edges[np.minimum(own + step, len(at) + 1)]] - running[at + 1], step)
    consider(running[-1] - entries[at], 1)
    return best


def _closing_start(ledger: Ledger) -> int:
    """Where the labelled rows that end the table begin."""
    return int(np.flatnonzero(ledger.labels == "").max(initial=-1)) + 1


def _closing(ledger: Ledger, found: Mask) -> Mask:
    """Rows that sum up the whole table without being its sums: a mean, or the total of a longer list."""
    start, (amounts, rows, labels) = _closing_start(ledger), ledger
    closing = np.zeros(len(rows), bool)
    is_body = ~found & (np.arange(len(rows)) < start)
    if not is_body.any():
        return closing
    single, count, sums = amounts[is_body & (rows == 1)], rows[is_body].sum(), amounts[is_body].sum(axis=0)
    distinct, uses = np.unique(labels[~found], return_counts=True)
    is_once = np.isin(labels, distinct[uses == 1]) & (labels != "")
    is_bare, is_statistic = _matching(labels, BARE_TOTAL) & is_once, _matching(labels, STATISTIC) & is_once
    exceeds = (2 * ((amounts >= sums) & (sums > 0)).sum(axis=1) >= np.count_nonzero(amounts, axis=1)) & amounts.any(
        axis=1
    )
    closing |= is_bare & exceeds & (count >= ADDENDS)
    for row in range(start, len(rows)):
        values = amounts[row]
        if is_statistic[row]:
            means = (sums / count, sums / np.maximum(count - (single == 0).sum(axis=0), 1))
            agreeing = max(np.count_nonzero(digits_agreeing(values, mean, 0)) for mean in means)
            closing[row] |= 2 * agreeing > np.count_nonzero(values) and count >= ADDENDS
        elif is_bare[row]:
            closing[row] |= not _is_ordinary(values, single)
        else:
            closing[row] |= is_once[row] and exceeds[row] and count >= ADDENDS
    if (closing | found)[start:].any():
        closing[start:] |= is_statistic[start:]
    return closing


def _is_ordinary(values: Vector, others: Matrix) -> bool:
    """Whether a row is complete and of the others' size without being their centre, as a firm called Total is."""
    if len(others) < ADDENDS or ((values == 0) & others.all(axis=0)).any():
        return False
    is_apart = np.abs(values - others.mean(axis=0)) > others.std(axis=0) / 2
    return bool(is_apart.any() and (np.abs(values) <= 2 * np.abs(others).max(axis=0)).all())


def _group_ends(amounts: Matrix, rows: NDArray[np.intp]) -> list[int]:
    """Unlabelled subtotals. They count only if every group has one, from the first row to the last or last but one."""
    ends, digits, start = list[int](), 0.0, 0
    while len(group := amounts[start : start + GROUP_ROWS]) > 2:
        values, sums = group[2:], np.cumsum(group[:-1], axis=0)[1:]
        sizes, largest = np.abs(values), np.maximum.accumulate(np.abs(group[:-1]), axis=0)[1:]
        columns = ((np.abs(values - sums) < TOLERANCE * sizes) & (largest < LARGEST_SHARE * sizes)).sum(axis=1)
        hits = np.flatnonzero((columns > 1) & (2 * columns >= np.count_nonzero(values, axis=1)))
        if not len(hits):
            return []
        digits += digits_agreeing(values[hits[0]], sums[hits[0]]).sum()
        ends.append(start + 2 + int(hits[0]))
        start = ends[-1] + 1
    is_whole = len(ends) > 1 and len(amounts) - start < 2 and (rows[ends] == 1).all()
    return ends if is_whole and digits >= UNLABELLED_DIGITS else []


def _grand_total(amounts: Matrix, rows: NDArray[np.intp], is_told: bool) -> list[int]:
    """The unlabelled row, if any, that is the sum of all the others, wherever it stands."""
    if rows.sum() <= ADDENDS or len(rows) < 2 or not amounts.size:
        return []
    at = np.unique(np.append(np.abs(amounts * (rows == 1)[:, None]).argmax(axis=0), len(rows) - 1))
    digits = digits_agreeing(amounts[at], amounts.sum(axis=0) - amounts[at])
    if not digits.any():
        return []
    runner_up = np.sort(np.abs(amounts) / rows[:, None], axis=0)[-2]
    digits *= (rows @ (amounts != 0) > ADDENDS) & (runner_up < LARGEST_SHARE * np.abs(amounts[at]))
    is_total = digits.sum(axis=1) >= UNLABELLED_DIGITS
    is_total[-1] |= is_told and np.count_nonzero(digits[-1]) > 1
    return [int(row) for row in at[is_total & (rows[at] == 1)][-1:]]
