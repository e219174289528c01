"""One fit's view of the summaries: its own imputed means, its own baselines, and the slots that it estimates."""

import math
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.model.parts import Parameters
from linserve.solvers.summary import Summary
from linserve.solvers.system import Root, System
from linserve.terms.encoding import Encoding, Term
from linserve.terms.inputs import Input
from linserve.terms.transforms import Basis, Category, IsMissing, Power
from linserve.training.design.layout import SummaryLayout, gap_patterns
from linserve.training.plan.plan import Plan


class ModelMatrix:
    """A fit's columns, decided from the `summary` of its own rows alone, so that nothing leaks in from others.

    `slots` are those that the fit estimates. `unseen` marks the slots of levels that its rows lack.
    """

    def __init__(self, plan: Plan, layout: SummaryLayout, summary: Summary) -> None:
        self._plan, self._layout, self._summary = plan, layout, summary
        self.fills = {c.name: self._mean(c.name) for c in plan.inputs if c.imputed and c.type != "category"}
        is_same = not self.fills and len(plan.terms) == len(layout.encoding.terms)
        self.encoding = layout.encoding if is_same else Encoding(plan.inputs, plan.terms, self.fills)
        width = self.encoding.width
        self.shift = layout.shift[:width]
        self._shares, self.unseen, left_out = np.ones(width), np.zeros(width, bool), np.zeros(width, bool)
        for index in self.encoding.basis_terms:
            term, span = plan.terms[index], self.encoding.spans[index]
            self._shares[span] = self._means[layout.span[Term(term.bases)]].clip(0)
            self.unseen[span] = ~self._occurring(term, set())
            left_out[span] = ~self._occurring(term, plan.baselines[index])
        for name in plan.rare_gaps:
            left_out[layout.span[Term((IsMissing(name),))]] = True
        for name in plan.lone_numbers:
            left_out[layout.span[Term((Power(name),))]] = True
        self._offset_slots = [layout.span[term].start for term in plan.offset_terms]
        for slot in self._offset_slots:
            left_out[slot] = True
        self.slots = (~left_out).nonzero()[0]
        self._estimates_all = len(self.slots) == width

    @cached_property
    def system(self) -> System:
        """The regression of this fit's rows on its estimated slots."""
        return self.system_of(self._summary)

    @cached_property
    def labels(self) -> list[str]:
        labels = self.encoding.slot_labels
        return labels if self._estimates_all else [labels[slot] for slot in self.slots.tolist()]

    def term(self, column: int) -> Term:
        return self.encoding.terms[int(self.encoding.term_of[self.slots[column]])]

    def root_of(self, summary: Summary) -> Root:
        """Any rows' root in all of the model's slots, with gaps filled by this fit's means."""
        root = summary.root
        return Root(root[:, 0], self._filled(root[:, 1:-1], root[:, 0]), root[:, -1])

    def system_of(self, summary: Summary) -> System:
        """The regression of any rows on this fit's estimated slots."""
        root, shift = self.root_of(summary), self.shift
        if not self._estimates_all:
            root, shift = Root(root.ones, root.X[:, self.slots], root.y), shift[self.slots]
        return System(root, shift, self._layout.y_shift, self._plan.fixed_intercept)

    def bounds(self, summary: Summary | None = None) -> Matrix:
        bounds = (summary or self._summary).bounds
        assert bounds is not None
        return bounds[:, self.slots]

    def all_weights(self, weights: Matrix) -> Matrix:
        """A weight for every slot: 0 at a baseline, and the average effect at a level that these rows lack."""
        if self._estimates_all:
            return weights
        full = np.zeros((self.encoding.width, weights.shape[1]))
        full[self.slots] = weights
        return self.averaged(full)

    def averaged(self, values: Matrix) -> Matrix:
        """`values` has a row per slot. Each unseen level's rows are overwritten with the mean over its category."""
        for index in self.encoding.basis_terms:
            span = self.encoding.spans[index]
            if not self.unseen[span].any():
                continue
            shares = [self._level_shares(part) for part in self.encoding.terms[index].bases]
            table = values[span].reshape(*map(len, shares), values.shape[1])
            for axis, share in enumerate(shares):
                by_level = np.moveaxis(table, axis, 0)
                by_level[share == 0] = np.tensordot(share, by_level, 1)
        return values

    @cached_property
    def unfitted_gaps(self) -> list[Input]:
        """The inputs that had gaps in the table, but have no coefficient for a gap."""
        plan = self._plan
        # Under missing=impute every input is imputed, whether or not it had gaps.
        imputes_all = not plan.drops_incomplete and all(column.imputed for column in plan.inputs)
        return [
            column
            for column in plan.inputs
            if column.imputed and (self._lacks_gap_term(column) if column.name in plan.gapped else not imputes_all)
        ]

    def parameters(self, intercept: Vector, weights: Matrix, shifts: Matrix | None = None) -> Parameters:
        """`weights` are those of the estimated slots, and `shifts` are added to those of all."""
        means = self.system.means if self._estimates_all else self._filled(self._shifted_means[None], np.ones(1))[0]
        weights = self.all_weights(weights) if shifts is None else self.all_weights(weights) + shifts
        for slot in self._offset_slots:
            weights[slot] = 1.0
        return Parameters(self._plan.terms, self.fills, intercept, weights, means + self.shift, self._shares)

    def _lacks_gap_term(self, column: Input) -> bool:
        return (
            not self._level_shares(Category(column.name))[-1] if column.levels else column.name in self._plan.rare_gaps
        )

    def _level_shares(self, part: Basis) -> Vector:
        return self._means[self._layout.span[Term((part,))]]

    @cached_property
    def _shifted_means(self) -> Vector:
        """The mean of each of the layout's slots, less its shift."""
        ones = self._summary.root[:, 0]
        means: Vector = ones @ self._summary.root[:, 1:-1] / (ones @ ones)
        return means

    @cached_property
    def _means(self) -> Vector:
        return self._shifted_means + self._layout.shift

    def _mean(self, name: str) -> float:
        span = self._layout.span
        filled = float(self._means[span[Term((Power(name),))].start])
        if name not in self._plan.gapped:
            return filled
        provisional = self._layout.encoding.fills[name]
        seen = 1 - float(self._means[span[Term((IsMissing(name),))].start])
        return provisional + (filled - provisional) / seen if seen > 1e-12 else provisional

    def _occurring(self, term: Term, without_first: set[Basis]) -> NDArray[np.bool_]:
        masks = []
        for part in term.bases:
            occurs = self._level_shares(part) != 0
            occurs[occurs.argmax()] &= part not in without_first
            masks.append(occurs)
        return np.ravel(reduce(np.logical_and.outer, masks))

    def _filled(self, raw: Matrix, ones: Vector) -> Matrix:
        """The model's slots out of the layout's, with this fit's means in the gaps."""
        layout, X = self._layout, raw[:, : self.encoding.width]
        if not layout.encoding.fills:
            return X
        X = X.copy()
        for term, span in zip(self._plan.written, self.encoding.spans, strict=False):
            for absent, pattern in gap_patterns(term, self._plan.gapped):
                source = layout.span[pattern]
                change = math.prod(self._change(term, name) for name in absent)
                X[:, span] += change * (raw[:, source] + np.outer(ones, layout.shift[source]))
        return X

    def _change(self, term: Term, name: str) -> float:
        """How much the term's factors of `name` move when its gaps go from the provisional value to the mean."""
        fills = np.array([self._layout.encoding.fills[name], self.fills[name]])
        before, after = np.prod([f.of(fills, None) for f in term.factors if f.input == name], axis=0)
        return float(after - before)
