"""Numbers that have one value in nearly every row, as a rare flag has. One of them may differ in only a single row."""

from functools import partial

import numpy as np

from linserve.arrays import Mask, Matrix, Vector
from linserve.tables.table import Block, Table
from linserve.training.design.reader import LabelledRowReader
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan

# The usual value is the median of so many rows. A column that differs from it more often than `FEW_OTHERS` is safe.
PROBE_ROWS = 64
FEW_OTHERS = 8


def nearly_constant(plan: Plan, table: Table, mapper: Mapper) -> dict[str, float]:
    """The usual value of each such number in the first block. Only whole ones, and those that end at 0, are tried."""
    tried = {name for name, c in table.columns.items() if c.whole or c.low == 0 or c.high == 0}
    if not tried or not (inputs := [c for c in plan.inputs if c.name in tried and c.name not in plan.named]):
        return {}
    reader = plan.reader_of(table, inputs)
    found = (next(mapper.map(partial(_usual_values, reader, len(inputs)), [block])) for block in table.blocks)
    usual = next(values for values in found if values is not None)
    # Without an intercept, a column that is nearly always 1 stands in for it.
    is_suspect = ~np.isnan(usual) if plan.fixed_intercept is None else usual == 0
    suspects = {inputs[at].name: usual.item(at) for at in is_suspect.nonzero()[0].tolist()}
    terms = {term.plain_input for term in plan.written} if suspects else ()
    return {name: value for name, value in suspects.items() if name in terms}


def differs(cells: Matrix, usual: Vector) -> Mask:
    """Which cells differ from their column's usual value. A gap never does."""
    different: Mask = (cells < usual) | (cells > usual)
    return different


def _usual_values(reader: LabelledRowReader, count: int, block: Block) -> Vector | None:
    """The median of the first `count` inputs, or NaN for one that often differs from it. None if no row is usable."""
    cells = reader(block).cells[:, :count]
    if not len(cells):
        return None
    head = np.sort(cells[:PROBE_ROWS], axis=0)
    middle = np.count_nonzero(head == head, axis=0) // 2
    usual: Vector = np.nan_to_num(head[middle, np.arange(len(middle))])
    for rows in head, cells:
        left = (usual == usual).nonzero()[0]
        usual[left[np.count_nonzero(differs(rows[:, left], usual[left]), axis=0) > FEW_OTHERS]] = np.nan
    return usual
