"""What a fitting method is given, and what it gives back."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Mask, Matrix, Vector
from linserve.caching import cached_property
from linserve.errors import Invalid, listed, quoted
from linserve.families import Family
from linserve.model.card import Epoch, Validation
from linserve.model.methods_used import StdErrors
from linserve.model.parts import IntervalModel
from linserve.solvers.folds import Fold
from linserve.solvers.least_squares import Factorisation, factorise
from linserve.solvers.newton.fit import GlmFit
from linserve.solvers.objective import Scaling
from linserve.solvers.summary import Summary, merge
from linserve.terms.notes import Note
from linserve.terms.transforms import Category, IsMissing
from linserve.training.design.batches import TableBatches
from linserve.training.design.designer import Designer
from linserve.training.design.layout import SummaryLayout
from linserve.training.design.model_matrix import ModelMatrix
from linserve.training.plan.plan import Plan
from linserve.training.progress import Progress, Reporter
from linserve.training.validation.split import Split

Columns = NDArray[np.intp]

EXPLAINED_TERMS = 5


class NeedsPrecision(Exception):
    """Cross-products are not accurate enough for this problem, so its rows must be summarised again by QR."""


class Underdetermined(Invalid):
    """There are more coefficients than rows, which only a penalty can settle."""


class InverseHessian(Struct, frozen=True):
    """`root @ root.T` is the inverse Hessian of the total loss: the covariance of the estimates at a dispersion of 1.

    `root` is (1 + columns, outputs, any): the intercept where every column is at its shift, then the `columns`.
    """

    columns: Columns
    root: NDArray[np.float64]


class WarmStart(Struct, frozen=True):
    """A stored GLM's `fit` to `batches` of these `slots`, from which the trial fit is a few steps away."""

    slots: Columns
    batches: TableBatches
    fit: GlmFit


class Fit(Struct, frozen=True):
    """Estimates in the data's units, with a row of `weights` for each slot that the model matrix estimates.

    An unpenalised fit has an `inverse_hessian`, from which standard errors follow, and counts its `free` parameters.
    A method with standard errors of its own gives `errors`, with the intercept's row first, and their name as
    `errors_by`. A stored fit has `errors` either way, and `std_errors` says which they are. `constant` holds the
    scores of the best fit with no terms. `resolved` holds the options that the fit settled, such as a chosen alpha.

    `family` is the plan's with its fitted parameters, such as theta, and `metrics` join the training metrics. A fit
    that left some rows out is that of another `problem`, and its `level_shifts` are added to every slot's weight.
    Where some estimates were brought back from infinity, `limit` is the fit as it was before.
    """

    intercept: Vector
    weights: Matrix
    converged: bool = True
    inverse_hessian: InverseHessian | None = None
    dispersion: float = 1.0
    errors: Matrix | None = None
    errors_by: str = "classical"
    std_errors: StdErrors | None = None
    degrees_of_freedom: float = np.inf
    free: int | None = None
    constant: Vector | None = None
    interval_model: IntervalModel | None = None
    history: list[Epoch] = []
    validation: Validation | None = None
    notes: list[Note] = []
    resolved: dict[str, Any] = {}
    family: Family | None = None
    metrics: dict[str, Any] = {}
    problem: "Problem | None" = None
    level_shifts: Matrix | None = None
    limit: "Fit | None" = None
    warm_start: WarmStart | None = None


class Problem(Struct, frozen=True, dict=True):
    """The rows of one fit, as a summary and, on demand, as a summary per segment and as the rows themselves.

    A trial has the model matrix of the `stored` fit, and `stored_fit` once that has been solved. `spent` counts
    the coefficients that went on extreme levels, whose rows have been given a weight of 0.
    """

    plan: Plan
    layout: SummaryLayout
    split: Split
    summary: Summary
    make_segments: Callable[[], Mapping[int, Summary]]
    make_batches: Callable[[Designer], TableBatches]
    can_refine: bool
    report: Reporter
    stored: ModelMatrix | None = None
    stored_fit: Fit | None = None
    spent: int = 0

    def as_fitted(self, fit: Fit) -> "Problem":
        """The problem with the rows and the family that the fit settled on."""
        problem, plan = fit.problem or self, self.plan
        if fit.family in (None, plan.family):
            return problem
        return replace(problem, plan=replace(plan, target=replace(plan.target, family=fit.family)))

    @cached_property
    def segments(self) -> Mapping[int, Summary]:
        return self.make_segments()

    @cached_property
    def matrix(self) -> ModelMatrix:
        return ModelMatrix(self.plan, self.layout, self.summary)

    @cached_property
    def folds(self) -> list[Fold]:
        """The folds of cross-validation that have rows both to fit and to score."""
        present = list(self.segments)
        folds = [fold for fold in self.split.schedule() if all(side[present].any() for side in fold)]
        if not folds:
            unit = "times" if self.plan.options.order_by else "groups" if self.plan.options.group_by else "rows"
            raise Invalid(f"There are too few {unit} to choose alpha by cross-validation. Give alpha.", "too_few_rows")
        return folds

    def summary_of(self, segments: Mask) -> Summary:
        return merge([summary for segment, summary in self.segments.items() if segments[segment]])

    def batches(self, columns: Columns) -> TableBatches:
        matrix, plan = self.matrix, self.plan
        slots = matrix.slots[columns]
        return self.make_batches(Designer(matrix.encoding, slots, matrix.shift, plan.stand_ins, plan.target.exposure))

    def scaling(
        self,
        matrix: ModelMatrix,
        columns: Columns | slice = slice(None),
        kind: str | None = None,
        rows: Summary | None = None,
    ) -> Scaling:
        """The scaling of the matrix's columns, measured on its own rows unless other `rows` are given."""
        system = matrix.system if rows is None else matrix.system_of(rows)
        kind = kind or self.plan.options.scale
        if kind == "none":
            centre = -system.shift[columns]
            return Scaling(centre, np.ones(len(centre)), system.fixed_intercept)
        if kind == "standard":
            centre, scale = system.means, system.deviations
        else:
            centre, high = matrix.bounds(rows)
            scale = high - centre
        centre = centre if system.fixed_intercept is None else -system.shift
        return Scaling(centre[columns], np.where(scale > 0, scale, 1.0)[columns], system.fixed_intercept)

    def in_data_units(self, scaling: Scaling, columns: Columns, theta: Matrix) -> tuple[Vector, Matrix]:
        """The intercept, and a row of weights for every estimated slot, from a solver's answer on `columns`."""
        intercept, found = scaling.unscale(theta)
        weights = np.zeros((len(self.matrix.slots), theta.shape[1]))
        weights[columns] = found
        system = self.matrix.system
        if system.fixed_intercept is not None:
            return np.full(theta.shape[1], system.fixed_intercept), weights
        return intercept - system.shift @ weights, weights

    @cached_property
    def varying(self) -> Columns:
        """The columns that a penalised fit can use."""
        return self.matrix.system.lengths.nonzero()[0]

    @cached_property
    def factorisation(self) -> Factorisation:
        """The columns that an unpenalised fit can use, and their triangular factor."""
        system, rows = self.matrix.system, self.summary.rows
        wanted = len(self.varying) + (system.fixed_intercept is None)
        found = factorise(system, self.summary.has_every_digit) if wanted <= rows + 100 else None
        if found is None or len(found.kept) + (system.fixed_intercept is None) >= rows < wanted:
            way_out = "Name fewer features, or use algorithm ridge or lasso."
            raise Underdetermined(f"{rows:,} rows cannot determine {wanted:,} coefficients. {way_out}", "too_few_rows")
        certain = all(self.is_indicator(column) or not system.sizes[column] for column in found.redundant)
        self.require_accuracy(lambda: certain and found.is_well_conditioned(system))
        return found

    def report_step(self, steps: int) -> None:
        self.report(Progress(f"fitting, step {steps}"))

    def require_accuracy(self, is_accurate: Callable[[], bool]) -> None:
        if self.can_refine and not is_accurate():
            raise NeedsPrecision

    def redundancy_notes(self, redundant: Mapping[int, list[int]]) -> list[Note]:
        """One note for all the `redundant` columns, each of which is mapped to the columns that determine it."""
        if not redundant:
            return []
        labels = self.matrix.labels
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
        inputs = {self.matrix.term(column).inputs[0] for column in redundant}
        return [Note("redundant_term", message, inputs.pop() if len(inputs) == 1 else None)]

    def constant_notes(self) -> list[Note]:
        return self.redundancy_notes({column: [] for column in self.matrix.system.constant})

    def is_indicator(self, column: int) -> bool:
        """A 0/1 column is either exactly redundant or far from it, which cross-products can tell apart."""
        return all(type(part) in (Category, IsMissing) for part in self.matrix.term(column).parts)
