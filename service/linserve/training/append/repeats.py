"""Rows that an append would count twice, because an earlier table held them too.

Equal values do not prove that two rows are one, since fresh rows can repeat earlier ones. But those are scattered
through a table, whereas files that were cut differently share a run of consecutive rows, or one holds all of the other.
"""

import math

import numpy as np

from linserve.arrays import Mask
from linserve.errors import Conflict
from linserve.model import Model
from linserve.model.hashing import Hashes
from linserve.model.parts import RowHashes
from linserve.tables.table import Table
from linserve.training.comparison.row_hashes import known_rows

# Rows are refused only if chance would explain them less often than this.
SIGNIFICANCE = 1e-6


def refuse_repeated_rows(live: Model, rows: RowHashes | None, table: Table) -> None:
    """`rows` are the hashes of the live version's rows, followed by those of the appended table's."""
    before = live.row_hashes or known_rows(live)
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
    if not _is_beyond_chance(new[start:stop], unique, chance, others + 1):
        return
    if not others:
        raise Conflict(f"These rows are already part of {name}.", "already_appended")
    # Rows with no target have no hash, and past 250,000 rows neither do some others.
    first, last = (table.locate(at * (table.rows - 1) // (len(new) - 1)).text for at in (start, stop - 1))
    where = f"from {'' if len(new) == table.rows else 'about '}{first} to {last}"
    message = f"The rows {where} are already part of {name}, and would count twice. Append only the others"
    raise Conflict(f"{message}, or train on all the rows without append.", "already_appended")


def _is_beyond_chance(matches: Hashes, unique: Hashes, chance: float, trials: int) -> bool:
    """Only matches with `unique` rows are evidence. A run in which they are a minority may be sorted discrete data."""
    evidence = len(np.intersect1d(matches, unique))
    return 2 * evidence > len(matches) and evidence * math.log(chance) < math.log(SIGNIFICANCE / trials)


def _longest_run(mask: Mask) -> tuple[int, int]:
    starts, stops = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).T
    longest = (stops - starts).argmax()
    return int(starts[longest]), int(stops[longest])
