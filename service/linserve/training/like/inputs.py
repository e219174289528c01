"""Plan a fit whose inputs are those of an earlier version, whatever else the table holds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from linserve.errors import quoted
from linserve.options import ALGORITHMS, Options
from linserve.tables.table import Column, Expected, Source, Table
from linserve.tables.typed import TypedTable
from linserve.terms.inputs import Input
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.plan.planner import make_plan


def plan_with_inputs(
    source: Source, options: Options, max_terms: int, mapper: Mapper, inputs: Sequence[Input] | None
) -> tuple[Plan, Table]:
    """As `make_plan`, but "." stands for `inputs`, which keep their order and types, and still accept gaps.

    They are not put into `features`, because a column that is named there is spared the defaults for rare levels.
    """
    if inputs is None:
        return make_plan(source, options, max_terms, mapper)
    names = Names(source.names, "missing_column")
    kept = {names.require(column.name, "an input of the earlier version"): column for column in inputs}
    plan, table = make_plan(
        _WithInputs(source, kept, names.get(options.order_by or "")), options, max_terms, mapper, keep=kept
    )
    if options.missing == "drop" or ALGORITHMS[plan.algorithm].compares_methods:
        return plan, table
    imputed = {name for name, column in kept.items() if column.imputed}
    accepting = tuple(
        replace(column, imputed=True) if column.name in imputed and not table.columns[column.name].missing else column
        for column in plan.inputs
    )
    return replace(plan, inputs=accepting), table


@dataclass(frozen=True)
class _WithInputs:
    """A source whose usable columns are exactly `inputs`. It reads `order_by` too, whether or not that is one."""

    source: Source
    inputs: Mapping[str, Input]
    order_by: str | None

    @property
    def names(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.inputs, *self.source.names]))

    def read(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        types: Mapping[str, Expected] | None = None,
        as_typed: Sequence[str] = (),
        target: str | None = None,
    ) -> Table:
        wanted = [*required, *(name for name in optional if name in self.inputs or name == self.order_by)]
        known = {name: self.inputs[name].type for name in wanted if name in self.inputs}
        table = self.source.read(wanted, types={**known, **(types or {})}, as_typed=as_typed, target=target)
        assert isinstance(table, TypedTable)
        columns = {name: replace(column, left_out=None) for name, column in table.columns.items()}
        unused = {name: _unused(name, columns.get(name)) for name in optional if name not in self.inputs}
        return replace(table, columns=columns | unused)


def _unused(name: str, read: Column | None) -> Column:
    message = f"{quoted(name)} was left out: the earlier version does not use it. For other inputs, give features."
    column = read or Column(name, "category", 0, math.nan, math.nan)
    return replace(column, left_out=Note("column_left_out", message, name))
