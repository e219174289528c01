"""The two fits of one training: the stored one on every row, and the trial that never sees the held-out rows."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Invalid
from linserve.model.parts import Parameters
from linserve.model.predictor import Predictor
from linserve.solvers.design import Batches
from linserve.solvers.summary import Summary, merge
from linserve.tables.table import Table
from linserve.training.appending import Past
from linserve.training.basis import Basis
from linserve.training.batches import BatchMaker, TableBatches
from linserve.training.designer import Designer
from linserve.training.fits import fit
from linserve.training.layout import make_layout
from linserve.training.mapping import Mapper
from linserve.training.plan import Plan
from linserve.training.problem import Fit, NeedsPrecision, Problem
from linserve.training.rows import RowReader, Rows
from linserve.training.split import Split
from linserve.training.summarising import Summaries, Summariser

# While rows * columns^2 is under this, QR takes a few milliseconds and there is no need to try cross-products.
SMALL = 2e7


@dataclass(frozen=True)
class Solved:
    problem: Problem
    fit: Fit

    @cached_property
    def parameters(self) -> Parameters:
        return self.problem.basis.parameters(self.fit.intercept, self.fit.weights, self.fit.spread)

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.problem.basis.encoding, self.parameters)


@dataclass(frozen=True)
class Fits:
    """`trial` is None when no row is held out, and the reason when the other rows cannot be fitted."""

    stored: Solved
    trial: Solved | Invalid | None
    sampled: Rows


class Fitter:
    def __init__(self, plan: Plan, table: Table, split: Split, mapper: Mapper, past: Past | None) -> None:
        self._plan, self._table, self._split, self._mapper = plan, table, split, mapper
        self.reader = RowReader(table, plan.inputs, plan.target, plan.options.weights)
        first = next(rows for block in table.blocks for rows in mapper.map(self.reader, [block]) if len(rows))
        self._layout = make_layout(plan, table, first, past.learned.fills if past else {})
        self._remembered = past.folds(self._layout) if past else {}
        if plan.ranges_depend_on_means and not past:
            self._layout = make_layout(plan, table, first, self._means())

    def fit(self, sampled_rows: NDArray[np.int64]) -> Fits:
        rows, width = self._plan.used, self._layout.encoding.width
        if rows > width and rows * width**2 > SMALL:
            try:
                return self._fit(sampled_rows, precise=False)
            except NeedsPrecision:
                pass
        return self._fit(sampled_rows, precise=True)

    def _means(self) -> dict[str, float]:
        summariser = Summariser(self.reader, self._layout, self._split, False, False, np.zeros(0, np.int64))
        summary = merge(list(summariser.over(self._table, self._mapper).groups.values()))
        fills = Basis(self._plan, self._layout, summary).fills
        return {name: fills[name] for name in self._layout.encoding.fills}

    def _fit(self, sampled_rows: NDArray[np.int64], precise: bool) -> Fits:
        split, with_bounds = self._split, self._plan.options.scale == "minmax"
        summariser = Summariser(self.reader, self._layout, split, precise, with_bounds, sampled_rows)
        summaries = summariser.over(self._table, self._mapper)
        # The old rows are now measured from the new ones, which may be very far away.
        for remembered in self._remembered.values():
            summariser.check_finite(remembered)
        stored = self._solve(summaries, split.all_groups, precise, None)
        trial: Solved | Invalid | None = None
        if summaries.counts[:, split.folds :].any():
            try:
                trial = self._solve(summaries, split.training_groups, precise, stored.problem.basis)
            except Invalid as error:
                trial = error
        return Fits(stored, trial, summaries.sampled)

    def _solve(self, summaries: Summaries, groups: range, precise: bool, stored: Basis | None) -> Solved:
        parts: dict[int, list[Summary]] = defaultdict(list)
        for group, summary in [*self._remembered.items(), *summaries.groups.items()]:
            if group in groups:
                parts[group % self._split.folds].append(summary)
        if not parts:
            raise Invalid("Every row is held out.", "too_few_rows")
        problem = Problem(
            plan=self._plan,
            layout=self._layout,
            split=self._split,
            folds={fold: merge(parts[fold]) for fold in sorted(parts)},
            make_batches=partial(self._batches, summaries.counts[:, groups].sum(axis=1), stored is not None),
            can_refine=not precise,
            report=self._mapper.report,
            stored=stored,
        )
        return Solved(problem, fit(problem))

    def _batches(self, counts: NDArray[np.int64], is_trial: bool, designer: Designer) -> Batches:
        blocks = [block for block, count in zip(self._table.blocks, counts, strict=True) if count]
        make = BatchMaker(self.reader, designer, self._split if is_trial else None)
        return TableBatches(blocks, make, int(counts.sum()), self._mapper)
