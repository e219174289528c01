"""Rows that an append would count twice, because an earlier table held them too.

Equal values do not prove that two rows are one, since fresh rows can repeat earlier ones. Files that were cut
differently share a run of consecutive rows, or one holds all of the other. `copies` judges scattered rows.
"""

import math

import numpy as np

from linserve.arrays import Mask
from linserve.errors import Conflict
from linserve.model.hashing import Hashes
from linserve.model.parts import RowHashes
from linserve.tables.table import Table
from linserve.training.append.base import AppendBase
from linserve.training.append.copies import log_chance_of_matches, sampled_copies
from linserve.training.comparison.row_hashes import RowHasher, known_rows
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan

# Rows are refused only if chance would explain them less often than this.
SIGNIFICANCE = 1e-6


def refuse_repeated_rows(base: AppendBase, rows: RowHashes | None, plan: Plan, table: Table, mapper: Mapper) -> None:
    """`rows` are the hashes of the live version's rows, followed by those of the appended table's."""
    live = base.model
    before = known_rows(live)
    if rows is None or before is None or live.sample is None:
        return
    known = before.up_to(rows.limit)
    new = rows.hashes[len(known) :]
    if not (is_known := np.isin(new, known[np.isin(known, new)])).any():
        return
    values, counts = np.unique(known, return_counts=True)
    # A fresh row equals a row that was unique so far with Good and Turing's chance. A designed experiment repeats
    # its inputs, and then only the target has to agree.
    targets = live.sample.target  # Erasures may have left none.
    commonest_target = np.unique(targets, return_counts=True)[1].max(initial=0) / max(len(targets), 1)
    chance = max((2 * np.count_nonzero(counts == 2) + 1) / (len(known) + 1), commonest_target)
    unique, name = values[counts == 1], live.card.reference
    if np.isin(values, new).all() and _is_beyond_chance(values, unique, chance, 1):
        message = f"The table holds every row that is already part of {name}. Append only the new rows"
        raise Conflict(f"{message}, or train on this table without append.", "already_appended")
    start, stop = _longest_run(is_known)
    others = len(new) - (stop - start)
    chance = max(chance, (is_known.sum() - (stop - start)) / max(others, 1))

    def place(at: int) -> str:
        # Rows with no target have no hash, and past 250,000 rows neither do some others.
        return table.locate(at * (table.rows - 1) // max(len(new) - 1, 1)).text

    about = "" if len(new) == table.rows else "about "
    if _is_beyond_chance(new[start:stop], unique, chance, others + 1):
        if not others:
            raise Conflict(f"These rows are already part of {name}.", "already_appended")
        raise _counted_twice(f"The rows from {about}{place(start)} to {place(stop - 1)}", name)
    if log_chance_of_matches(known, new) < math.log(SIGNIFICANCE) and (sample := base.sampled(plan, math.inf)):
        hasher = RowHasher(plan.inputs, plan.target.classes, rows.columns)
        copies = sampled_copies(sample, len(sample) / live.card.rows.used, plan, hasher, table, mapper)
        if commonest_target**copies < SIGNIFICANCE:
            first = place(int(is_known.argmax()))
            raise _counted_twice(f"{100 * is_known.mean():.3g}% of the rows, from {about}{first} on,", name)


def _counted_twice(which: str, version: str) -> Conflict:
    message = f"{which} are already part of {version}, and would count twice. Append only the others"
    return Conflict(f"{message}, or train on all the rows without append.", "already_appended")


def _is_beyond_chance(matches: Hashes, unique: Hashes, chance: float, trials: int) -> bool:
    """Only matches with `unique` rows are evidence. A run in which they are a minority may be sorted discrete data."""
    evidence = len(np.intersect1d(matches, unique))
    return 2 * evidence > len(matches) and evidence * math.log(chance) < math.log(SIGNIFICANCE / trials)


def _longest_run(mask: Mask) -> tuple[int, int]:
    starts, stops = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).T
    longest = (stops - starts).argmax()
    return int(starts[longest]), int(stops[longest])
