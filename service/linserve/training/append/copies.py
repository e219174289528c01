"""Whether the earlier rows that lie scattered through an appended table are copies, and not new cases.

New cases repeat earlier rows by chance, or because the same units are measured again and most have not changed, as in a
monthly list of rents. Chance makes equal rows as often within a table as across tables. Units that are measured again
show in those that have changed: their inputs come again with another target.
"""

import math
from functools import partial, reduce

import numpy as np

from linserve.arrays import Mask
from linserve.model.hashing import Hashes
from linserve.tables import CellReader
from linserve.tables.table import Block, Table
from linserve.training.comparison.row_hashes import RowHasher
from linserve.training.design.reader import TargetReader
from linserve.training.design.rows import Rows
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan

# Copies may come with this share of rows whose target was corrected.
CORRECTED = 0.01
# A small sample of the earlier rows must hold so many copies, or it may lack the changed rows by chance.
FEWEST_COPIES = 50


def log_chance_of_matches(known: Hashes, new: Hashes) -> float:
    """Chernoff's bound on the log of the chance that so many pairs of equal rows have one row on each side."""
    values, counts = np.unique(np.concatenate([known, new]), return_counts=True)
    pairs, rows = values[counts == 2], len(known) + len(new)
    across = np.count_nonzero(np.isin(pairs, known) & np.isin(pairs, new))
    expected = len(pairs) * len(known) * len(new) / math.comb(rows, 2)
    if across <= expected:
        return 0.0
    sides = (across, expected), (len(pairs) - across, len(pairs) - expected)
    return sum(found * math.log(usual / found) for found, usual in sides if found)


def sampled_copies(sample: Rows, share: float, plan: Plan, hasher: RowHasher, table: Table, mapper: Mapper) -> int:
    """How many rows of the `sample`, which is that `share` of the earlier rows, the table holds again.

    It is 0 if the table may instead measure the same units again.
    """
    cells = sample.cells[:, [plan.inputs.index(column) for column in hasher.inputs]]
    wanted = np.array([hasher(cells, sample.y), hasher(cells, np.zeros(len(sample)))])
    find = partial(_found, wanted, hasher, CellReader(table, hasher.inputs), TargetReader(table, plan.target))
    copies, same_inputs = reduce(np.logical_or, mapper.map(find, table.blocks)).sum(axis=1).tolist()
    return int(copies) if copies >= FEWEST_COPIES * (1 - share) and same_inputs <= (1 + CORRECTED) * copies else 0


def _found(wanted: Hashes, hasher: RowHasher, inputs: CellReader, target: TargetReader, block: Block) -> Mask:
    """Which of the `wanted` hashes the block has: a row of those with the target, above those without."""
    y = target(block)
    is_labelled = ~np.isnan(y)
    cells, y = inputs.cells(block)[is_labelled], y[is_labelled]
    return np.array([np.isin(wanted[0], hasher(cells, y)), np.isin(wanted[1], hasher(cells, np.zeros(len(y))))])
