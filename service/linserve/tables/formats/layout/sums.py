"""Which rows are totals or averages of other rows. Arrays in, a mask out."""

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Indices, Mask, Matrix, Vector
from linserve.tables.formats.layout.agreement import (
    ADDENDS,
    LABELLED_DIGITS,
    LARGEST_SHARE,
    TOLERANCE,
    UNLABELLED_DIGITS,
    Ledger,
    digits_agreeing,
    matching,
    spacing_of,
)
from linserve.tables.formats.layout.groups import labelled_averages, unlabelled_groups
from linserve.tables.formats.layout.labels import ANY_TOTAL, BARE_TOTAL, STATISTIC

# An outer total may span this many inner ones.
INNER_TOTALS = 64
# So many groups with a total each, and so many digits, are no chance even if the groups after them have none.
DOUBTFUL_GROUPS, DOUBTFUL_DIGITS = 3, 15


def total_rows(ledger: Ledger, is_told: bool) -> tuple[Mask, Indices]:
    """The rows to skip, and those that show totals in only a part of the table, which the user must settle.

    `is_told` says that the table is known to have totals, so that neither those nor a last row of sums is in doubt.
    """
    found, doubtful = np.zeros(len(ledger.rows), bool), np.empty(0, np.intp)
    if any(ledger.labels):
        found = labelled_averages(ledger)
        # A name such as "Mean Girls" marks no row in what follows.
        is_marked = matching(ledger.labels, ANY_TOTAL) | matching(ledger.labels, STATISTIC)
        others = Ledger(ledger.amounts[~found], ledger.rows[~found], np.where(is_marked, ledger.labels, "")[~found])
        totals = _labelled(others)
        found[~found] = totals | _closing(others, totals)
    rest = np.flatnonzero(~found)
    groups = unlabelled_groups(ledger.amounts[rest] if found.any() else ledger.amounts)
    ends = rest[groups.ends]
    is_clear = len(ends) >= DOUBTFUL_GROUPS and groups.digits >= DOUBTFUL_DIGITS
    if (ledger.rows[ends] == 1).all() and (groups.is_whole or (is_clear and is_told)):
        found[ends] = True
    elif is_clear:
        doubtful = np.sort(ends)
    rest = np.flatnonzero(~found)
    found[rest[_grand_total(ledger.amounts[rest], ledger.rows[rest], is_told)]] = True
    return found, doubtful


def _labelled(ledger: Ledger) -> Mask:
    """Labelled rows that are the sums of the rows above or below them. All rows with one label share a verdict."""
    at = np.flatnonzero(matching(ledger.labels, ANY_TOTAL))
    found = np.zeros(len(ledger.rows), bool)
    if not len(at):
        return found
    is_bare = matching(ledger.labels[at], BARE_TOTAL)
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
    is_other = ~np.isin(np.arange(len(sizes)), at) & ~matching(ledger.labels, BARE_TOTAL)
    return bool((LARGEST_SHARE * sizes[at].max(axis=0) > sizes[is_other].max(axis=0, initial=0)).any())


def _best_runs(ledger: Ledger, at: NDArray[np.intp], terms: Mask) -> Matrix:
    """For each of the rows `at`, the digits, columns and addends of the run of `terms` that it best agrees with.

    A run lies next to the row and ends at another of these rows or at the table's edge, or is the whole table.
    """
    entries = np.column_stack([ledger.amounts, ledger.rows]) * terms[:, None]
    running = np.concatenate([np.zeros((1, entries.shape[1])), np.cumsum(entries, axis=0)])
    edges, own = np.concatenate([[-1], at, [len(terms)]]), np.arange(1, len(at) + 1)
    best = np.zeros((3, len(at)))
    most = np.log10(np.maximum(np.abs(ledger.amounts[at]) / spacing_of(ledger.amounts), 1.1))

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
    is_bare, is_statistic = matching(labels, BARE_TOTAL) & is_once, matching(labels, STATISTIC) & is_once
    exceeds = (2 * ((amounts >= sums) & (sums > 0)).sum(axis=1) >= np.count_nonzero(amounts, axis=1)) & amounts.any(
        axis=1
    )
    closing |= is_bare & exceeds & (count >= ADDENDS)
    for row in range(start, len(rows)):
        values = amounts[row]
        if is_statistic[row]:
            means = (sums / count, sums / np.maximum(count - (single == 0).sum(axis=0), 1))
            digits = max((digits_agreeing(values, mean, 0) for mean in means), key=np.count_nonzero)
            agreeing, filled = np.count_nonzero(digits), np.count_nonzero(values)
            is_mean = 2 * agreeing > filled and (agreeing == filled or digits.sum() >= LABELLED_DIGITS)
            closing[row] |= is_mean and count >= ADDENDS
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


def _grand_total(amounts: Matrix, rows: NDArray[np.intp], is_told: bool) -> list[int]:
    """The unlabelled row, if any, that is the sum of all the others, wherever it stands."""
    if rows.sum() <= ADDENDS or len(rows) < 2 or not amounts.size:
        return []
    sums, ends = amounts.sum(axis=0), np.array([amounts.max(axis=0), amounts.min(axis=0), amounts[-1]])
    # A quick test that most tables fail: such a row is half of some column's sum.
    if not ((np.abs(2 * ends - sums) <= TOLERANCE * np.abs(ends) + 1) & (ends != 0)).any():
        return []
    at = np.unique(np.append(np.abs(amounts * (rows == 1)[:, None]).argmax(axis=0), len(rows) - 1))
    digits = digits_agreeing(amounts[at], sums - amounts[at])
    if not digits.any():
        return []
    runner_up = np.sort(np.abs(amounts) / rows[:, None], axis=0)[-2]
    digits *= (rows @ (amounts != 0) > ADDENDS) & (runner_up < LARGEST_SHARE * np.abs(amounts[at]))
    is_total = digits.sum(axis=1) >= UNLABELLED_DIGITS
    is_total[-1] |= is_told and np.count_nonzero(digits[-1]) > 1
    return [int(row) for row in at[is_total & (rows[at] == 1)][-1:]]
