"""What a version remembers of its rows, so that `append` can add to them without the old data."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from linserve.arrays import Indices, Vector
from linserve.model.parts import AppendState
from linserve.options import ALGORITHMS
from linserve.solvers.summary import Summary
from linserve.terms.encoding import Encoding, Term
from linserve.terms.inputs import Input
from linserve.terms.levels import Recoding
from linserve.terms.transforms import Basis, Category, Power
from linserve.training.append.groups import GroupCuts
from linserve.training.design.layout import SummaryLayout
from linserve.training.design.rows import Rows, level_slots
from linserve.training.design.summaries import merge_by_key
from linserve.training.plan.plan import Plan
from linserve.training.problem import Problem
from linserve.training.validation.split import Split

# The methods that need only summaries.
APPENDABLE = ("least_squares", "penalised")


class StoredFold(msgspec.Struct, frozen=True):
    """A fold's summary, whose matrices are the arrays `root<number>` and `bounds<number>`."""

    number: int
    rows: int
    precise: bool
    log_weights: float


class StoredPlan(msgspec.Struct, frozen=True):
    """The plan that an append continues.

    This is stored, so fields may be added with a default but never renamed or removed.

    `options` are as they were asked for, where the card has them as resolved: an alpha of auto is chosen again.
    With `group_cuts`, each of `folds` is a bucket of the split, so the held-out groups stay apart.
    """

    options: dict[str, Any]
    inputs: tuple[Input, ...]
    written: tuple[Any, ...]
    gapped: tuple[str, ...]
    terms: tuple[Any, ...]
    fills: dict[str, float]
    y_shift: float
    folds: tuple[StoredFold, ...]
    rare_gaps: dict[str, int] = {}
    lone_numbers: dict[str, float] = {}
    group_cuts: GroupCuts | None = None

    def can_impute(self, column: Input) -> bool:
        """The summaries lack the mean of a number that only ever entered them as a power, logarithm or product."""
        return column.type == "category" or Term((Power(column.name),)) in self.terms


def append_state_of(problem: Problem, buckets: Sequence[tuple[int, Summary]]) -> partial[AppendState] | None:
    """A function that builds the state, or None if the fit cannot be appended to. It keeps no table in memory."""
    plan = problem.plan
    if ALGORITHMS[plan.algorithm].method not in APPENDABLE or plan.options.solver != "exact":
        return None
    if plan.options.test_data is not None:
        plan = replace(plan, options=replace(plan.options, test_data=None))
    return partial(_append_state, plan, problem.layout, problem.split, buckets)


def _append_state(
    plan: Plan, layout: SummaryLayout, split: Split, buckets: Sequence[tuple[int, Summary]]
) -> AppendState:
    group_cuts = GroupCuts.of(plan, split)
    folds = merge_by_key(
        (bucket if group_cuts else split.stored_as(bucket % split.segments), summary) for bucket, summary in buckets
    )
    live_plan = StoredPlan(
        options=msgspec.structs.asdict(plan.options),
        inputs=plan.inputs,
        written=plan.written,
        gapped=tuple(sorted(plan.gapped)),
        terms=layout.encoding.terms,
        fills=layout.encoding.fills,
        y_shift=layout.y_shift,
        folds=tuple(StoredFold(number, s.rows, s.has_every_digit, s.log_weights) for number, s in folds.items()),
        rare_gaps=plan.rare_gaps,
        lone_numbers=plan.lone_numbers,
        group_cuts=group_cuts,
    )
    arrays: dict[str, Any] = {f"root{number}": summary.root for number, summary in folds.items()}
    arrays |= {f"bounds{number}": s.bounds for number, s in folds.items() if s.bounds is not None}
    if rows := plan.set_aside:
        arrays |= {"aside_cells": rows.cells, "aside_y": rows.y, "aside_row": rows.row + split.first_row}
        arrays |= {} if rows.weights is None else {"aside_weights": rows.weights}
    fields = msgspec.structs.asdict(live_plan)
    terms = {name: fields.pop(name) for name in ("written", "terms")}
    return AppendState(fields, terms, arrays | {"shift": layout.shift})


def stored_plan(append_state: AppendState) -> StoredPlan:
    without_terms = msgspec.convert({**append_state.layout, **dict.fromkeys(append_state.terms, ())}, StoredPlan)
    return msgspec.structs.replace(without_terms, **append_state.terms)


def stored_rows(arrays: Mapping[str, Any], first_row: int) -> Rows | None:
    """The rows that were set aside as singletons, which a later row can join. They are numbered from `first_row`."""
    if "aside_row" not in arrays:
        return None
    cells, y = arrays["aside_cells"].copy(), arrays["aside_y"]
    return Rows(cells, y, arrays.get("aside_weights"), arrays["aside_row"] - first_row)


def without_rows(append_state: AppendState, rows: Indices) -> AppendState:
    """The state without these rows among those set aside, or the same object if it has none of them."""
    arrays = append_state.arrays
    if "aside_row" not in arrays or (kept := ~np.isin(arrays["aside_row"], rows)).all():
        return append_state
    others = {name: array for name, array in arrays.items() if not name.startswith("aside_")}
    aside = {name: array[kept] for name, array in arrays.items() if name not in others and kept.any()}
    return AppendState(append_state.layout, append_state.terms, others | aside)


def stored_counts(live_plan: StoredPlan, arrays: Mapping[str, Any], inputs: Sequence[Input]) -> dict[str, Vector]:
    """The summarised rows in each slot of the widened `inputs` (see `level_slots`), with 2 for several."""
    encoding = Encoding(live_plan.inputs, live_plan.terms, live_plan.fills)
    occurs = np.any([arrays[f"root{fold.number}"][:, 1:-1].any(axis=0) for fold in live_plan.folds], axis=0)
    span = dict(zip(encoding.terms, encoding.spans, strict=True))
    counts: dict[str, Vector] = {}
    for old, new in zip(live_plan.inputs, inputs, strict=True):
        if old.type == "category":
            codes = Recoding(old.levels, new.levels)(np.append(np.arange(len(old.levels)), np.nan)[: old.slots])
            slots = level_slots(new, codes)[occurs[span[Term((Category(old.name),))]]]
            counts[old.name] = 2 * np.bincount(slots, minlength=len(new.levels) + 1).astype(np.float64)
        else:
            counts[old.name] = np.array([2.0, live_plan.rare_gaps.get(old.name, 2 * (old.name in live_plan.gapped))])
    return counts


@np.errstate(over="ignore", invalid="ignore")
def stored_folds(live_plan: StoredPlan, arrays: Mapping[str, Any], layout: SummaryLayout) -> dict[int, Summary]:
    """The remembered summaries in a new layout. A column that is new was 0 in every old row."""
    place = {key: slot for slot, key in enumerate(_slot_keys(layout.encoding))}
    slots = [place[key] for key in _slot_keys(Encoding(live_plan.inputs, live_plan.terms, live_plan.fills))]
    moved = -layout.shift
    moved[slots] += arrays["shift"]
    folds = {}
    for fold in live_plan.folds:
        old = arrays[f"root{fold.number}"]
        root = np.outer(old[:, 0], [1.0, *moved, live_plan.y_shift - layout.y_shift])
        root[:, 1:-1][:, slots] += old[:, 1:-1]
        root[:, -1] += old[:, -1]
        bounds = None
        if (old_bounds := arrays.get(f"bounds{fold.number}")) is not None:
            bounds = np.array([moved, moved])
            bounds[:, slots] += old_bounds
        # Precise from here on, because the new shift may be far from the old rows, and squaring would lose them.
        folds[fold.number] = Summary(fold.rows, True, (root,), None, fold.log_weights, bounds, rounded=not fold.precise)
    return folds


def _slot_keys(encoding: Encoding) -> Iterator[tuple[frozenset[Any], tuple[Any, ...]]]:
    for term in encoding.terms:
        levels = (_column_keys(basis, encoding.column(basis)) for basis in term.bases)
        yield from ((frozenset(term.parts), combination) for combination in product(*levels))


def _column_keys(basis: Basis, column: Input) -> Sequence[object]:
    """What stays the same about each of the basis's columns when a category gains levels."""
    return (*column.levels, None)[: column.slots] if type(basis) is Category else range(basis.size(column))
