"""A solved `Problem`, in the form that measuring and describing take."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from linserve.arrays import Vector
from linserve.caching import cached_property
from linserve.model.card import Coefficient, Effect
from linserve.model.parts import AppendState, Parameters
from linserve.model.scoring.predictor import Predictor
from linserve.solvers.summary import Summary
from linserve.tables.table import Table
from linserve.terms.notes import Note
from linserve.training.append.state import append_state_of
from linserve.training.describe.coefficients import coefficients_of
from linserve.training.describe.fit_notes import fit_notes
from linserve.training.design.intervals import with_intervals
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit, Problem
from linserve.training.validation.least_squares_metrics import least_squares_metrics
from linserve.training.validation.metrics import Measurer
from linserve.training.validation.split import Split


class Solved(Struct, frozen=True, dict=True):
    """A fit of the terms as they were written. `buckets` has the summaries of its rows, each with its bucket."""

    problem: Problem
    fit: Fit
    buckets: Sequence[tuple[int, Summary]] = ()

    @property
    def plan(self) -> Plan:
        return self.problem.plan

    @property
    def split(self) -> Split:
        return self.problem.split

    @cached_property
    def parameters(self) -> Parameters:
        parameters, interval_model = self._line, self.fit.interval_model
        return with_intervals(parameters, interval_model, self.problem.matrix) if interval_model else parameters

    @cached_property
    def predictor(self) -> Predictor:
        """A predictor of scores alone, without intervals."""
        return Predictor(self.problem.matrix.encoding, self._line)

    @cached_property
    def _line(self) -> Parameters:
        return self.problem.matrix.parameters(self.fit.intercept, self.fit.weights, self.fit.level_shifts)

    @property
    def constant(self) -> Vector:
        return np.array([self.problem.matrix.system.y_mean]) if self.fit.constant is None else self.fit.constant

    def coefficients(self) -> list[Coefficient]:
        return coefficients_of(self.problem, self.fit)

    def effects(self) -> list[Effect]:
        return []

    def notes(self, sampled_targets: Vector, was_auto: bool) -> list[Note]:
        is_constant = not np.count_nonzero(self.problem.matrix.system.y)
        return fit_notes(self.plan, self.fit, is_constant, sampled_targets, was_auto)

    def training_metrics(self, table: Table, mapper: Mapper) -> dict[str, Any]:
        plan, fit = self.plan, self.fit
        if plan.family.is_quadratic:
            return least_squares_metrics(self.problem, fit)
        constant = fit.constant if plan.fixed_intercept is None else fit.intercept
        measured = Measurer(plan.reader(table), self.predictor, constant=constant, ranks=False).over(table, mapper)
        return plan.family.training_metrics(measured.blocks, fit.free if fit.converged else None) | fit.metrics

    def append_state(self) -> partial[AppendState] | None:
        return append_state_of(self.problem, self.buckets)
