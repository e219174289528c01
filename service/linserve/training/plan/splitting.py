"""`group_by` and `order_by`: their columns, the default order, and the split of the rows that follows from them."""

import math
from collections.abc import Collection
from functools import partial

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.errors import Invalid, listed, quoted
from linserve.options import Options
from linserve.options.declaration import NO_ORDER
from linserve.tables.table import IDENTIFIER, Block, Column, Expected, Table
from linserve.terms.levels import NUMBER
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note
from linserve.training.design.reader import LabelledRowReader
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.sample import pick_rows
from linserve.training.validation.grouped import GroupedSplit
from linserve.training.validation.grouped_time_ordered import GroupedTimeOrderedSplit
from linserve.training.validation.time_ordered import TimeOrderedSplit

# Test rows and folds are cut at the quantiles of this many rows.
SAMPLE_ROWS = 100_000
# A date is the default order only if it can be cut into a past and a future: no one value may hold more of the rows.
MOST_TIED = 1 / 3


def with_split_columns(options: Options, names: Names) -> Options:
    """The options with `group_by` and `order_by` as the table spells them."""
    order = options.order_by
    return replace(
        options,
        group_by=options.group_by and names.require(options.group_by, "group_by"),
        order_by=order and (NO_ORDER if fold(order) == NO_ORDER else names.require(order, "order_by")),
    )


def group_type(options: Options, typed: Collection[str]) -> dict[str, Expected]:
    """The group column holds identifiers, unless it is the order or among those `typed` for another purpose."""
    group = options.group_by
    return {} if group is None or group == options.order_by or group in typed else {group: IDENTIFIER}


def with_split(plan: Plan, table: Table, mapper: Mapper, earlier_rows: int = 0) -> Plan:
    """The plan with its split, and `order_by` resolved. An append has `earlier_rows`, and keeps their order or none."""
    given = plan.options.order_by
    if given is None and not earlier_rows:
        dates = (column.name for column in plan.inputs if column.type == "date")
        for name in filter(partial(_is_sorted, table, mapper), dates):
            ordered = _ordered_by(plan, name)
            groups, times = _sample(ordered, table, mapper)
            if np.unique(times, return_counts=True)[1].max() <= MOST_TIED * len(times):
                return _with_split_of(ordered, table, mapper, groups, times, 0)
    plan = _ordered_by(plan, None if given == NO_ORDER else given)
    if plan.options.order_by:
        _check_order(table.columns[Names(table.columns).require(plan.options.order_by, "order_by")])
    elif not plan.options.group_by:
        return plan
    return _with_split_of(plan, table, mapper, *_sample(plan, table, mapper), earlier_rows)


def _with_split_of(plan: Plan, table: Table, mapper: Mapper, groups: Vector, times: Vector, earlier_rows: int) -> Plan:
    options, split = plan.options, plan.split()
    if options.order_by is None:
        split = GroupedSplit.of(split, groups)
    else:
        split = TimeOrderedSplit.of(split, times, earlier_rows / (earlier_rows + plan.used))
        if options.group_by:
            split = GroupedTimeOrderedSplit.within(split, groups, *_last_times(plan, table, mapper))
    return replace(plan, chosen_split=split, notes=[*plan.notes, *_notes(options, table)])


def _ordered_by(plan: Plan, name: str | None) -> Plan:
    return plan if name == plan.options.order_by else replace(plan, options=replace(plan.options, order_by=name))


def _check_order(column: Column) -> None:
    """Levels that are all numbers are sorted by value, so their codes will do."""
    if column.type == "category" and not (column.levels and all(map(NUMBER.fullmatch, column.levels))):
        holds = listed(column.levels, 3) if column.levels else "neither"
        message = f"order_by needs dates or numbers, but {quoted(column.name)} holds {holds}."
        raise Invalid(
            f"{message} If those are dates, set date_format.", "invalid_option", column=column.name, option="order_by"
        )


def _is_sorted(table: Table, mapper: Mapper, name: str) -> bool:
    """Whether the column never falls, or never rises. Gaps are passed over."""
    previous, directions = np.zeros(0), set[float]()
    for ends, own in mapper.map(partial(_directions, name), table.blocks):
        directions |= {*own, *np.sign(ends[:1] - previous).tolist()}
        if directions >= {-1, 1}:
            return False
        previous = ends[-1:] if len(ends) else previous
    return True


def _directions(name: str, block: Block) -> tuple[Vector, list[float]]:
    """The block's first and last values, and the signs of the steps between its values."""
    values = block.cells([name])[:, 0]
    values = values[~np.isnan(values)]
    steps = np.diff(values)
    return np.append(values[:1], values[-1:]), np.sign([steps.min(initial=0), steps.max(initial=0)]).tolist()


def _sample(plan: Plan, table: Table, mapper: Mapper) -> tuple[Vector, Vector]:
    """The groups and times of a sample of the used rows. Where an option is unset they are zeros."""
    picked = pick_rows(table.rows, SAMPLE_ROWS * table.rows / plan.used, plan.options.seed)
    groups, times = zip(*mapper.map(partial(_picked, plan.reader_of(table, []), picked), table.blocks), strict=True)
    return np.concatenate(groups), np.concatenate(times)


def _picked(reader: LabelledRowReader, picked: NDArray[np.int64], block: Block) -> list[Vector]:
    rows = reader.among(picked, block)
    return [np.zeros(len(rows)) if values is None else values for values in (rows.group, rows.order)]


def _last_times(plan: Plan, table: Table, mapper: Mapper) -> tuple[Vector, Vector]:
    """Every group's id, sorted, and its last time."""
    found: list[tuple[Vector, Vector]] = []
    for part in mapper.map(partial(_last_in_block, plan.reader_of(table, [])), table.blocks):
        found.append(part)
        # Merging only once the list has doubled keeps the work in proportion to the rows.
        if sum(len(ids) for ids, _ in found) > 2 * len(found[0][0]):
            found = [_latest(*map(np.concatenate, zip(*found, strict=True)))]
    return _latest(*map(np.concatenate, zip(*found, strict=True)))


def _last_in_block(reader: LabelledRowReader, block: Block) -> tuple[Vector, Vector]:
    rows = reader(block)
    assert rows.group is not None
    assert rows.order is not None
    return _latest(rows.group, rows.order)


def _latest(groups: Vector, times: Vector) -> tuple[Vector, Vector]:
    ids, index = np.unique(groups, return_inverse=True)
    last = np.full(len(ids), -math.inf)
    np.maximum.at(last, index, times)
    return ids, last


def _notes(options: Options, table: Table) -> list[Note]:
    notes, names = [], Names(table.columns)
    for option, name, outcome in (
        ("group_by", options.group_by, "count as one group"),
        ("order_by", options.order_by, "count as the earliest"),
    ):
        if name and (gaps := table.columns[names.require(name, option)].missing):
            message = f"Rows with no value for {quoted(name)} ({gaps:,} of {table.rows:,}) {outcome}."
            notes.append(Note(f"{option}_missing", message, name))
    return notes
