"""The columns that summaries are kept in.

They do not depend on which rows a fit uses: they are unscaled, hold every level, and fill gaps with a
provisional value. They start with the model's own slots, and go on with whatever else `ModelMatrix` needs
to apply a fit's own baselines and imputed means afterwards.
"""

from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import numpy as np
from msgspec import Struct

from linserve.arrays import Vector
from linserve.caching import cached_property
from linserve.tables.table import Table
from linserve.terms.encoding import Encoding, Term
from linserve.terms.transforms import Basis, Category, IsMissing, Power
from linserve.training.design.designer import Designer, StandIn, numbers
from linserve.training.design.rows import Rows
from linserve.training.plan.plan import Plan

PROBE_ROWS = 15
MANY_CELLS = 50_000


class SummaryLayout(Struct, frozen=True, dict=True):
    """`shift` and `y_shift` are typical values, taken off so that an offset such as a timestamp's costs no digits."""

    encoding: Encoding
    shift: Vector
    y_shift: float
    stand_ins: tuple[StandIn, ...]

    @cached_property
    def designer(self) -> Designer:
        return Designer(self.encoding, np.arange(self.encoding.width), self.shift, self.stand_ins)

    @cached_property
    def span(self) -> dict[Term, slice]:
        return dict(zip(self.encoding.terms, self.encoding.spans, strict=True))


def make_layout(plan: Plan, table: Table, first: Rows, fills: Mapping[str, float]) -> SummaryLayout:
    """`first` are some usable rows. `fills` are provisional values that earlier summaries already hold."""
    provisional = dict(fills)
    for position, column in enumerate(plan.inputs if plan.gapped else ()):
        if column.name in plan.gapped and column.type != "category" and column.name not in fills:
            seen = first.cells[~np.isnan(first.cells[:, position]), position]
            highest = np.nan_to_num(table.columns[column.name].high, nan=1.0)
            provisional[column.name] = _middle(seen) if len(seen) else float(highest)
    encoding = plan.encoding
    is_plain = not encoding.basis_terms and not [column for column in plan.inputs if column.imputed]
    if (extra := [] if is_plain else list(_extra_terms(plan))) or provisional:
        encoding = Encoding(plan.inputs, list(dict.fromkeys([*plan.terms, *extra])), provisional)
    spread = slice(None, None, -(-len(first.row) // PROBE_ROWS))
    probe = Rows(first.cells[spread], first.y[spread], None, first.row[spread])
    numeric = (~encoding.has_basis).nonzero()[0]
    shift = np.zeros(encoding.width)
    values = numbers(encoding, numeric, probe).copy()
    values.sort(axis=0)
    middle, inner = values[len(values) // 2], values[1:-1] if len(values) > 2 else values
    # Shifting copies every row, which a large table is spared when its columns lie around zero already.
    if plan.used * len(numeric) < MANY_CELLS or (np.abs(middle) > 2 * (inner[-1] - inner[0])).any():
        shift[numeric] = middle
    return SummaryLayout(encoding, shift, _middle(probe.y), plan.stand_ins)


def gap_patterns(term: Term, gapped: Collection[str]) -> Iterator[tuple[tuple[str, ...], Term]]:
    """For each set of the term's inputs that can be missing, the term with an indicator in place of their factors.

    As g(x) = g(provisional) + (g(mean) - g(provisional)) * indicator in a gap, these span the term for any mean.
    """
    names = list(dict.fromkeys(f.input for f in term.factors if f.input in gapped and type(f) is not IsMissing))
    for size in range(1, len(names) + 1):
        for absent in combinations(names, size):
            rest = (part for part in term.parts if isinstance(part, Basis) or part.input not in absent)
            yield absent, Term((*(IsMissing(name) for name in absent), *rest))


def _extra_terms(plan: Plan) -> Iterator[Term]:
    for column in plan.inputs:
        if column.type == "category":
            yield Term((Category(column.name),))
        elif column.imputed or not plan.drops_incomplete:
            yield Term((Power(column.name),))
    for term in plan.written:
        if term.bases:
            yield from (Term((part,)) for part in term.bases)
            yield Term(term.bases)
        if plan.gapped:
            yield from (pattern for _, pattern in gap_patterns(term, plan.gapped))


def _middle(values: Vector) -> float:
    """A median that is one of the values, so that a constant less it is exactly 0."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered[len(values) // 2])
