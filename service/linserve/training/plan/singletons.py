"""Singletons: levels that occur in one row, and numbers that differ in one row from all the others.

A coefficient for such a level would fit its row exactly. That gives the row's target away, and in a classifier it
separates the classes. So the level gets none, and scores at the average effect. An unpenalised fit learns nothing else
from the row, which is therefore set aside without moving any other coefficient (Correia 2015).
"""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from itertools import compress

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.errors import listed
from linserve.tables.table import Block, Table
from linserve.terms.inputs import Input
from linserve.terms.notes import Note
from linserve.terms.transforms import MISSING_LEVEL
from linserve.training.design.designer import StandIn
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import NO_ROWS, Rows, level_slots
from linserve.training.mapping import Mapper
from linserve.training.plan.lone_numbers import differs, nearly_constant
from linserve.training.plan.plan import FEWEST_ROWS, Plan

# The largest share of the rows to set aside. A penalised fit does learn from them, so it can spare fewer.
MOST_SET_ASIDE, MOST_SET_ASIDE_PENALISED = 0.5, 0.1


class EarlierRows(Struct, frozen=True):
    """For `append`: the `used` rows of the live version, and those of them that it `set_aside`, numbered below 0.

    `counts` has the other rows in each slot of an input (see `level_slots`). Any count above 1 means several.
    Those rows all have the given value in each of `lone_numbers`.
    """

    used: int
    counts: Mapping[str, Vector]
    set_aside: Rows | None
    lone_numbers: Mapping[str, float] = {}


class _SlotCounts(Struct, frozen=True):
    """Counts the rows in each slot of `inputs`, which are the first that `reader` reads, and in each class.

    Then come some numbers, for which it counts the rows that differ from the `usual` value.
    """

    reader: LabelledRowReader
    inputs: Sequence[Input]
    usual: Vector

    def __call__(self, block: Block) -> list[Matrix]:
        return self.of(self.reader(block))

    def of(self, rows: Rows) -> list[Matrix]:
        """For each input, the target, and the numbers: the counts, and sums of row numbers, which identify one row."""
        slots = [level_slots(column, cells) for column, cells in zip(self.inputs, rows.cells.T, strict=False)]
        sizes = [max(len(column.levels), 1) + 1 for column in self.inputs]
        if classes := self.reader.target.count:
            slots, sizes = [*slots, rows.y.astype(np.intp)], [*sizes, classes]
        counts = [np.bincount(each, minlength=size) for each, size in zip(slots, sizes, strict=True)]
        # Only a count of 1 needs its sum, and most blocks have none.
        found = [
            np.array([count, np.bincount(each, rows.row, len(count)) if 1 in count else 0 * count], np.float64)
            for each, count in zip(slots, counts, strict=True)
        ]
        at, number = differs(rows.cells[:, len(self.inputs) :][:, : len(self.usual)], self.usual).nonzero()
        return [*found, np.array([np.bincount(number, each, len(self.usual)) for each in (None, rows.row[at])], float)]


def without_singletons(plan: Plan, table: Table, mapper: Mapper, earlier: EarlierRows | None = None) -> Plan:
    """The plan with no coefficient for a level, gap or value that one row has, unless `features` names its column.

    Setting a row aside can leave another alone in its level, so the search repeats. If it would take too many rows, or
    a whole class, they all stay and are fitted as rows of the commonest level. A number's only gap counts as the mean.
    """
    earlier = earlier or EarlierRows(0, {}, None)
    gapped, named = plan.gapped, plan.named
    positions = [at for at, c in enumerate(plan.inputs) if (c.levels or c.name in gapped) and c.name not in named]
    if earlier.used + plan.used < FEWEST_ROWS:
        return plan
    usual = dict(earlier.lone_numbers) if earlier.used else nearly_constant(plan, table, mapper)
    if not positions and not usual:
        return plan
    inputs = [plan.inputs[at] for at in positions]
    count = partial(_count, plan, table, mapper, earlier, positions, usual)
    most = (MOST_SET_ASIDE_PENALISED if plan.alpha else MOST_SET_ASIDE) * (earlier.used + plan.used)
    counts = everything = count(NO_ROWS)
    numbers = NO_ROWS
    labels: list[str] = []
    while len(alone := _rows_alone(inputs, counts)):
        numbers, labels = np.union1d(numbers, alone), [*labels, *_labels(inputs, counts)]
        if len(numbers) <= most:
            counts = count(numbers)
        if len(numbers) > most or (plan.target.classes and not counts[-2][0].all()):
            counts, numbers, labels = everything, NO_ROWS, _labels(inputs, everything)
            break

    is_lone = (counts[-1][0] <= 1) & ((everything[-1][0] > 0) | bool(earlier.used))
    lone_numbers = dict(compress(usual.items(), is_lone))
    stand_ins, rare_gaps = [], {}
    for at, column, (rows, _) in zip(positions, inputs, counts, strict=False):
        if not column.levels and rows[-1] <= 1:
            rare_gaps[column.name] = int(rows[-1])
        elif column.levels and (rows == 1).any():
            stand_ins.append(StandIn(at, rows == 1, int(rows.argmax())))
    waiting = earlier.set_aside
    set_aside = [] if waiting is None else [waiting.among(numbers)]
    blocks = [block for block in table.blocks if np.diff(numbers.searchsorted([block.start, block.start + block.rows]))]
    set_aside += mapper.map(partial(plan.reader(table).among, numbers), blocks)
    gaps = [f"{name}={MISSING_LEVEL}" for name, rows in rare_gaps.items() if rows]
    return replace(
        plan,
        set_aside=Rows.join(set_aside) if len(numbers) else None,
        rejoined=None if waiting is None else waiting.where(~np.isin(waiting.row, numbers)),
        stand_ins=tuple(stand_ins),
        rare_gaps=rare_gaps,
        lone_numbers=lone_numbers,
        notes=[*plan.notes, *_notes([*labels, *gaps], list(lone_numbers), len(numbers))],
    )


def _count(
    plan: Plan,
    table: Table,
    mapper: Mapper,
    earlier: EarlierRows,
    positions: list[int],
    usual: Mapping[str, float],
    without: NDArray[np.int64],
) -> list[Matrix]:
    """`_SlotCounts` of the inputs at `positions`, over all the usable rows but those numbered in `without`."""
    inputs, read = [plan.inputs[at] for at in positions], [*positions, *map(plan.encoding.position.__getitem__, usual)]
    reader = plan.reader_of(table, [plan.inputs[at] for at in read], without)
    counter = _SlotCounts(reader, inputs, np.array(list(usual.values())))
    counts = reduce(_added, mapper.map(counter, table.blocks, "counting levels"))
    if (rows := earlier.set_aside) is not None:
        counts = _added(counts, counter.of(replace(rows, cells=rows.cells[:, read]).where(~np.isin(rows.row, without))))
    for column, own in zip(inputs, counts, strict=False):
        own[0] += earlier.counts.get(column.name, 0)
    return counts


def _added(one: list[Matrix], other: list[Matrix]) -> list[Matrix]:
    return list(map(np.add, one, other))


def _rows_alone(inputs: Sequence[Input], counts: list[Matrix]) -> NDArray[np.int64]:
    of_levels = [own for column, own in zip(inputs, counts, strict=False) if column.levels]
    return np.concatenate([numbers[rows == 1] for rows, numbers in (*of_levels, counts[-1])]).astype(np.int64)


def _labels(inputs: Sequence[Input], counts: list[Matrix]) -> list[str]:
    return [
        f"{column.name}={level}"
        for column, (rows, _) in zip(inputs, counts, strict=False)
        if column.levels
        for level, count in zip((*column.levels, MISSING_LEVEL), rows.tolist(), strict=True)
        if count == 1
    ]


def _notes(labels: list[str], lone_numbers: list[str], set_aside: int) -> list[Note]:
    sentences = []
    if labels:
        rule = "A level that only one row has gets no coefficient, and scores at the average effect"
        sentences.append(f"{rule}: {listed(labels)}.")
    if lone_numbers:
        sentences.append(f"A number that differs in only one row gets no coefficient: {listed(lone_numbers)}.")
    if not sentences:
        return []
    if set_aside:
        sentences.append(f"The metrics leave out {'that row' if set_aside == 1 else f'those {set_aside:,} rows'}.")
    sentences.append(f"Name a column in features to fit {'all its levels' if labels else 'it'}.")
    return [Note("singleton_levels", " ".join(sentences))]
