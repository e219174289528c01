"""What a fitting method is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.errors import Invalid, listed, quoted
from linserve.model.card import Epoch, Validation
from linserve.model.parts import Spread
from linserve.solvers.design import Batches
from linserve.solvers.least_squares import Factorisation, factorise
from linserve.solvers.objective import Scaling
from linserve.solvers.summary import Summary, merge
from linserve.terms.inputs import Matrix, Vector
from linserve.terms.notes import Note
from linserve.training.design.basis import Basis
from linserve.training.design.designer import Designer
from linserve.training.design.layout import Layout
from linserve.training.plan.plan import Plan
from linserve.training.progress import Reporter
from linserve.training.validation.split import Split

Columns = NDArray[np.intp]

EXPLAINED_TERMS = 5


class NeedsPrecision(Exception):
    """Cross-products are not accurate enough for this problem, so its rows must be summarised again by QR."""


class Underdetermined(Invalid):
    """There are more coefficients than rows, which only a penalty can settle."""


class Fit(Struct, frozen=True):
    """Estimates in the data's units, with a row of `weights` for each slot that the basis estimates.

    `errors` has the intercept's row first and NaN where there is none. `free` counts the estimated parameters
    of an unpenalised fit. `resolved` holds the options that the fit settled, such as a chosen alpha.
    """

    intercept: Vector
    weights: Matrix
    converged: bool = True
    errors: Matrix | None = None
    degrees_of_freedom: float = np.inf
    free: int | None = None
    spread: Spread | None = None
    history: list[Epoch] = []
    validation: Validation | None = None
    notes: list[Note] = []
    resolved: dict[str, Any] = {}


class Problem(Struct, frozen=True, dict=True):
    """The rows of one fit, as a summary and, on demand, as a summary per fold and as the rows themselves.

    `stored` is the final fit, when this one is only there to measure it.
    """

    plan: Plan
    layout: Layout
    split: Split
    summary: Summary
    make_folds: Callable[[], Mapping[int, Summary]]
    make_batches: Callable[[Designer], Batches]
    can_refine: bool
    report: Reporter
    stored: Basis | None = None

    @cached_property
    def folds(self) -> Mapping[int, Summary]:
        return self.make_folds()

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.plan, self.layout, self.summary)

    def without_each_fold(self) -> Iterator[tuple[int, Summary]]:
        if len(self.folds) < 2:
            raise Invalid("There are too few rows to choose alpha by cross-validation. Give alpha.", "too_few_rows")
        for fold in self.folds:
            yield fold, merge([summary for other, summary in self.folds.items() if other != fold])

    def batches(self, columns: Columns) -> Batches:
        basis = self.basis
        return self.make_batches(Designer(basis.encoding, basis.slots[columns], basis.shift, self.plan.stand_ins))

    def scaling(
        self, basis: Basis, columns: Columns | slice = slice(None), kind: str | None = None, rows: Summary | None = None
    ) -> Scaling:
        """The scaling of the basis's columns, measured on its own rows unless other `rows` are given."""
        system = basis.system if rows is None else basis.system_of(rows)
        kind = kind or self.plan.options.scale
        centre, scale = -system.shift, np.ones(len(system.shift))
        if kind == "standard":
            centre, scale = system.means, system.deviations
        elif kind == "minmax":
            centre, high = basis.bounds(rows)
            scale = high - centre
        centre = centre if system.fixed_intercept is None else -system.shift
        return Scaling(centre[columns], np.where(scale > 0, scale, 1.0)[columns], system.fixed_intercept)

    def in_data_units(self, scaling: Scaling, columns: Columns, theta: Matrix) -> tuple[Vector, Matrix]:
        """The intercept, and a row of weights for every estimated slot, from a solver's answer on `columns`."""
        intercept, found = scaling.unscale(theta)
        weights = np.zeros((len(self.basis.slots), theta.shape[1]))
        weights[columns] = found
        system = self.basis.system
        if system.fixed_intercept is not None:
            return np.full(theta.shape[1], system.fixed_intercept), weights
        return intercept - system.shift @ weights, weights

    @cached_property
    def varying(self) -> Columns:
        """The columns that a penalised fit can use."""
        return self.basis.system.lengths.nonzero()[0]

    @cached_property
    def factorisation(self) -> Factorisation:
        """The columns that an unpenalised fit can use, and their triangular factor."""
        system, rows = self.basis.system, self.summary.rows
        wanted = len(self.varying) + (system.fixed_intercept is None)
        found = factorise(system, self.summary.has_every_digit) if wanted <= rows + 100 else None
        if found is None or len(found.kept) + (system.fixed_intercept is None) >= rows < wanted:
            way_out = "Name fewer features, or use algorithm ridge or lasso."
            raise Underdetermined(f"{rows:,} rows cannot determine {wanted:,} coefficients. {way_out}", "too_few_rows")
        certain = all(self.is_indicator(column) or not system.sizes[column] for column in found.redundant)
        self.require_accuracy(lambda: certain and found.is_well_conditioned(system))
        return found

    def require_accuracy(self, is_accurate: Callable[[], bool]) -> None:
        if self.can_refine and not is_accurate():
            raise NeedsPrecision

    def redundancy_notes(self, redundant: Mapping[int, list[int]]) -> list[Note]:
        """One note for all the `redundant` columns, each of which is mapped to the columns that determine it."""
        if not redundant:
            return []
        labels = self.basis.labels
        causes = [
            f"{quoted(labels[column])} is "
            + (f"determined by {listed((labels[j] for j in others), 5)}" if others else "constant in the rows used")
            for column, others in islice(redundant.items(), EXPLAINED_TERMS)
        ]
        if len(redundant) == 1:
            message = f"The term {causes[0]}, so it is redundant and its estimate is 0."
        else:
            message = f"{len(redundant):,} terms are redundant, so their estimates are 0: {'; '.join(causes)}."
        if rest := [labels[column] for column in redundant][EXPLAINED_TERMS:]:
            message += f" So too for {listed(rest, 20)}."
        inputs = {self.basis.term(column).inputs[0] for column in redundant}
        return [Note("redundant_term", message, inputs.pop() if len(inputs) == 1 else None)]

    def constant_notes(self) -> list[Note]:
        return self.redundancy_notes({column: [] for column in self.basis.system.constant})

    def is_indicator(self, column: int) -> bool:
        """A 0/1 column is either exactly redundant or far from it, which cross-products can tell apart."""
        return all(factor.function == "missing" for factor in self.basis.term(column).factors)
