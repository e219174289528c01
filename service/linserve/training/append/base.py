"""`append`: plan a fit on new rows so that they join what the live version has learned."""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from linserve.caching import cached_property
from linserve.errors import Conflict, Invalid, quoted
from linserve.model import Model
from linserve.model.fingerprints import learned_tables
from linserve.model.hashing import hash_texts
from linserve.model.parts import AppendState
from linserve.options import Options, Reading, fields_of, parse_fields
from linserve.options.declaration import NO_ORDER, PartialOptions
from linserve.solvers.summary import Summary
from linserve.tables import inherited_reading, sort_levels
from linserve.tables.table import Expected, Source, Table
from linserve.terms.formula import parse_features
from linserve.terms.inputs import Input
from linserve.terms.levels import LevelMatcher, Recoding
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note
from linserve.training.append.groups import with_earlier_groups
from linserve.training.append.state import StoredPlan, stored_counts, stored_folds, stored_plan, stored_rows
from linserve.training.design.faults import located
from linserve.training.design.layout import SummaryLayout
from linserve.training.design.rows import Rows
from linserve.training.design.target import Target
from linserve.training.like.options import inheritable, inherited_options
from linserve.training.mapping import Mapper
from linserve.training.plan.log_target import LoggedTarget
from linserve.training.plan.missing_values import handle_missing
from linserve.training.plan.plan import Plan
from linserve.training.plan.roles import named_columns
from linserve.training.plan.singletons import EarlierRows, without_singletons
from linserve.training.plan.splitting import group_type, with_split, with_split_columns
from linserve.training.sample import pick_rows

# What may differ from one appended table to the next.
PER_RUN = tuple(name for name, field in fields_of(Options).items() if not field.is_inherited)
PER_TABLE = ("name", "test_size", *PER_RUN, *Reading.__struct_fields__)


@dataclass(frozen=True)
class AppendBase:
    """The live version, which new rows are about to extend."""

    model: Model
    state: AppendState

    @staticmethod
    def of(live: Model) -> "AppendBase":
        if live.append_state is None:
            name = live.card.name
            message = f"{quoted(name)} cannot be appended to: only exact linear, ridge, lasso and elastic-net fits can."
            raise Invalid(f"{message} Train it again on all the rows.", "not_appendable")
        return AppendBase(live, live.append_state)

    @cached_property
    def live_plan(self) -> StoredPlan:
        return stored_plan(self.state)

    def options(self, given: Options) -> Options:
        """The live version's options. One that is given again must say the same."""
        assert isinstance(given, PartialOptions)
        kept, changes = msgspec.convert(self.live_plan.options, Options), {}
        for name in Options.__struct_fields__:
            value = getattr(given, name)
            if name in PER_TABLE:
                changes[name] = kept.test_size if name == "test_size" and value is None else value
            elif name in given.stated and value != () and not self._agrees(name, value, kept):
                now = "unset" if (its := self.model.card.options.get(name)) is None else quoted(its)
                message = f"append keeps the live version's options, and its {name} is {now}. Leave {name} out."
                raise Invalid(message, "inapplicable_option", option="append")
        return replace(kept, **changes)

    def given_options(self, given: Options) -> dict[str, Any]:
        """What `like` inherits from the new version: the live version's options, and those given for this table."""
        before = inherited_options(self.model)
        now = {name: value for name, value in inheritable(given).items() if name in PER_TABLE}
        markers = dict.fromkeys([*before.get("missing_values", ()), *given.missing_values])
        return inheritable(parse_fields(Options, before | now | {"missing_values": list(markers)}))

    def reading(self, given: Reading) -> Reading:
        return inherited_reading(self.model.card.options, given)

    def plan(self, source: Source, options: Options, max_terms: int, mapper: Mapper) -> tuple[Plan, Table]:
        card, live_plan, names = self.model.card, self.live_plan, Names(source.names, "missing_column")
        spelled = [names.require(column.name, "an input of the live version") for column in live_plan.inputs]
        target = names.require(card.target, "the live version's target")
        weights = options.weights and names.require(options.weights, "the live version's weights")
        types: dict[str, Expected] = dict(zip(spelled, live_plan.inputs, strict=True))
        types[target] = Target.of(card).input.type
        if weights:
            types[weights] = "number"
        as_typed = [name for name in map(names.get, options.categorical) if name in spelled and name]
        keyed = with_split_columns(options, names)
        types |= group_type(keyed, types)
        required = [*types, *filter(None, [keyed.order_by])]
        table = source.read(required, types=types, as_typed=as_typed, target=target)
        if hash_texts([table.fingerprint])[0] in learned_tables(card.provenance, self.model.unlisted_tables):
            raise Conflict(f"These rows are already part of {card.name}@{card.version}.", "already_appended")
        with located(table):
            handling = handle_missing(table, spelled, target, replace(options, weights=weights), mapper)
            gaps = {old.name for old, new in zip(live_plan.inputs, spelled, strict=True) if new in handling.gapped}
            inputs = tuple(
                _widened(old, new, old.imputed or (table.columns[new.name].missing > 0 and live_plan.can_impute(old)))
                for old, new in zip(live_plan.inputs, handling.inputs, strict=True)
            )
            added = f"Version {card.version} had {card.rows.used:,} rows, and this adds {handling.used:,}."
            products = parse_features(options.features, Names([column.name for column in inputs]), max_terms)
            plan = Plan(
                options=options,
                algorithm=card.algorithm,
                target=Target.of(card) if options.target == card.target else LoggedTarget(card.target),
                inputs=inputs,
                written=live_plan.written,
                gapped=frozenset({*live_plan.gapped, *gaps}),
                named=frozenset(named_columns(products)),
                labelled=handling.labelled,
                used=handling.used,
                notes=[Note("appended", added), *table.notes, *handling.notes],
            )
            plan.check_size(max_terms)
            plan = with_earlier_groups(with_split(plan, table, mapper, card.rows.used), live_plan.group_cuts)
            return without_singletons(plan, table, mapper, self._earlier_rows(plan)), table

    def _earlier_rows(self, plan: Plan) -> EarlierRows:
        card, arrays = self.model.card, self.state.arrays
        set_aside = stored_rows(arrays, card.rows.read)
        counts = stored_counts(self.live_plan, arrays, plan.inputs)
        return EarlierRows(
            card.rows.used, counts, set_aside and self._recoded(set_aside, plan), self.live_plan.lone_numbers
        )

    def folds(self, layout: SummaryLayout) -> dict[int, Summary]:
        return stored_folds(self.live_plan, self.state.arrays, layout)

    def sampled(self, plan: Plan, wanted: float) -> Rows | None:
        """Some of the live version's sampled rows, in the new version's level codes."""
        sample = self.model.sample
        if sample is None:
            return None
        cells = np.column_stack([sample.columns[column.name] for column in plan.inputs])
        trained = np.flatnonzero(~sample.held_out if self.model.card.options["test_data"] else sample.row >= 0)
        rows = Rows(cells, sample.target, sample.weights, sample.row).take(trained[pick_rows(len(trained), wanted, 0)])
        return self._recoded(rows, plan)

    def _recoded(self, rows: Rows, plan: Plan) -> Rows:
        """Changes the rows' cells to the plan's level codes, in place."""
        for codes, old, new in zip(rows.cells.T, self.live_plan.inputs, plan.inputs, strict=True):
            if old.levels:
                codes[:] = Recoding(old.levels, new.levels)(codes)
        return rows

    def _agrees(self, name: str, value: object, kept: Options) -> bool:
        # These two are remembered as resolved, so the live version may well have been given auto.
        if value == "auto" and (name == "missing" or (name == "algorithm" and kept.algorithm == "linear")):
            return True
        if name == "order_by" and _plain(value) == NO_ORDER:
            return kept.order_by is None
        return _plain(value) in (_plain(getattr(kept, name)), _plain(self.model.card.options.get(name)))


def _plain(value: object) -> object:
    """An option's value without the differences that do not matter: case, and how a list was written."""
    if isinstance(value, list | tuple):
        return [fold(part) for item in value for part in str(item).split(",")]
    return fold(value) if isinstance(value, str) else value


def _widened(old: Input, new: Input, imputed: bool) -> Input:
    known = LevelMatcher(old.levels)
    added = [level for level in new.levels if known.code(level) is None]
    return replace(old, levels=tuple(sort_levels([*old.levels, *added])) if added else old.levels, imputed=imputed)
