"""The two fits of a model with curves: the stored one, and the trial that never sees the held-out rows."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Indices, Matrix, Vector
from linserve.errors import Invalid, quoted
from linserve.families import Family, Gaussian, GaussianLogLink
from linserve.families.links import LOG
from linserve.solvers.additive.components import Specification
from linserve.solvers.additive.knots import fences
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.posterior import Posterior
from linserve.solvers.additive.refit import Summer, Sums, refit
from linserve.solvers.additive.search import search
from linserve.tables.table import Block, Table
from linserve.terms.encoding import Encoding
from linserve.terms.notes import Note
from linserve.training.design.designer import offset_of
from linserve.training.design.rows import LabelledRowReader, Rows
from linserve.training.fitted import Fits
from linserve.training.mapping import Mapper, one_blas_thread
from linserve.training.methods import OVERFLOW
from linserve.training.methods.additive.result import AdditiveFit
from linserve.training.methods.additive.sampling import Counts, draw, sample_size, survey
from linserve.training.plan.plan import Plan
from linserve.training.progress import Progress
from linserve.training.validation.split import Split

MOST_PAIRS = 40
PERIODS = 20
OUTLYING_TARGETS = 0.001
FEWEST_ROWS_FOR_A_LINK = 30


class Working(GaussianLogLink, frozen=True, tag="working"):
    def loss_and_gradient(self, scores: Matrix, y: Vector) -> tuple[Vector, Matrix]:
        root = np.exp(scores / 2)
        return (2 * np.square(root - np.sqrt(y[:, None])) / root)[:, 0], root - y[:, None] / root

    def curvature(self, scores: Matrix, y: Vector) -> Matrix:
        return np.exp(scores / 2)


class Observer(Struct, frozen=True):
    """Turns rows into the solver's observations. A target beyond the `fences` counts as the nearer of `extremes`."""

    encoding: Encoding
    exposure: str | None
    fences: tuple[float, float] = (-math.inf, math.inf)
    extremes: tuple[float, float] = (-math.inf, math.inf)

    @staticmethod
    def of(plan: Plan, sample: Rows) -> "Observer":
        numbers = ((c, cells) for c, cells in zip(plan.inputs, sample.cells.T, strict=True) if c.type != "category")
        fills = {column.name: _mean(cells) for column, cells in numbers if column.imputed}
        observer = Observer(Encoding(plan.inputs, (), fills), plan.target.exposure)
        if not plan.options.curves or type(plan.family) is not Gaussian:
            return observer
        low, high = fences(np.sort(sample.y), OUTLYING_TARGETS)
        inliers = sample.y[(sample.y >= low) & (sample.y <= high)]
        return replace(observer, fences=(low, high), extremes=(float(inliers.min()), float(inliers.max())))

    def __call__(self, rows: Rows, stands_for: Vector | float = 1.0) -> Observations:
        y = np.where((rows.y < self.fences[0]) | (rows.y > self.fences[1]), rows.y.clip(*self.extremes), rows.y)
        weights = stands_for * (np.ones(len(rows)) if rows.weights is None else rows.weights)
        offset = offset_of(self.encoding, self.exposure, rows)
        return Observations(self.encoding, rows.cells, y, weights, 0.0 if offset is None else offset, stands_for)


class _Choice(Struct, frozen=True):
    """A model as chosen on a sample. `is_complete` says that the sample had every row."""

    observer: Observer
    posterior: Posterior
    is_complete: bool
    notes: list[Note]


class AdditiveFitter:
    def __init__(self, plan: Plan, table: Table, split: Split, mapper: Mapper) -> None:
        self._plan, self._table, self._split, self._mapper = plan, table, split, mapper

    def fit(self, sampled_rows: NDArray[np.int64]) -> Fits:
        found = survey(self._plan, self._table, self._split, self._mapper, sampled_rows)
        try:
            with one_blas_thread(), np.errstate(all="ignore"):
                stored, trial = self._fits(found.training, found.everything)
        except np.linalg.LinAlgError as error:
            raise Invalid(OVERFLOW, "overflow") from error
        return Fits(stored, trial, Rows.join(found.sampled), found.skipped)

    def _fits(self, training: Counts, everything: Counts) -> tuple[AdditiveFit, AdditiveFit | Invalid | None]:
        """The trial comes first and settles the link, so that both fits' scores are on one scale."""
        families = self._families()
        if training.rows in (0, everything.rows):
            choice = self._choose(families, everything, everything, None)
            stored = self._result(choice, self._on_every_row(choice, None), everything)
            return stored, None if training.rows else Invalid("Every row is held out.", "too_few_rows")
        # A large table's sample is as good without the held-out rows, so one choice serves both fits.
        # That does not hold for the latest rows, which the stored fit's trend must see.
        is_shared = training.rows > 2 * sample_size(self._plan) and self._split.tested_from is None
        choice = self._choose(families, training, everything if is_shared else training, self._split)
        model = self._on_every_row(choice, self._split)
        trial = self._result(choice, model, training)
        if not is_shared:
            del choice
            choice = self._choose([model.likelihood.family], everything, everything, None)
        return self._result(choice, self._on_every_row(choice, None, model if is_shared else None), everything), trial

    def _families(self) -> list[Family]:
        plan = self._plan
        column = self._table.columns[plan.target.name]
        may_multiply = plan.options.curves and type(plan.family) is Gaussian and plan.target.kind is None
        if may_multiply and plan.used >= FEWEST_ROWS_FOR_A_LINK and 0 <= column.low < column.high:
            return [plan.family, Working()]
        return [plan.family]

    def _choose(self, families: list[Family], counts: Counts, levels: Counts, leave_out: Split | None) -> _Choice:
        """On a sample of the rows that `counts` counts. `levels` decides which levels get an effect."""
        rows, stands_for = draw(self._plan, self._table, self._mapper, counts, leave_out)
        self._mapper.report(Progress("choosing curves"))
        observer = Observer.of(self._plan, rows)
        sample = replace(observer(rows, stands_for), groups=_groups(rows), periods=_periods(rows))
        posterior = search(families, specification_of(self._plan, levels), sample)
        notes = self._outlier_notes(rows.y[rows.y != sample.y], observer)
        return _Choice(observer, posterior, len(rows) == counts.rows, notes)

    def _on_every_row(
        self, choice: _Choice, leave_out: Split | None, start: AdditiveModel | None = None
    ) -> AdditiveModel:
        if choice.is_complete:
            return choice.posterior.model
        sums_of = partial(_sums, self._plan.reader(self._table), choice.observer, leave_out)

        def passes(summer: Summer) -> Iterator[Sums]:
            return self._mapper.map(partial(sums_of, summer), self._table.blocks, "fitting")

        return refit(choice.posterior, (start or choice.posterior.model).coefficients, passes)

    def _result(self, choice: _Choice, model: AdditiveModel, counts: Counts) -> AdditiveFit:
        plan = self._plan
        if model.likelihood.family.link is LOG and type(plan.family) is Gaussian:
            plan = replace(plan, target=replace(plan.target, family=GaussianLogLink()))
        return AdditiveFit.of(plan, self._split, model, choice.posterior.sample, counts, choice.notes)

    def _outlier_notes(self, outliers: Vector, observer: Observer) -> list[Note]:
        if not len(outliers):
            return []
        name, (low, high) = self._plan.target.name, observer.extremes
        message = (
            f"A few values of {quoted(name)}, such as {outliers[np.abs(outliers).argmax()]:g}, lie far outside the "
            f"range of the rest, {low:g} to {high:g}. They were fitted as the nearer end of that range."
        )
        return [Note("target_outliers", message, name)]


def specification_of(plan: Plan, counts: Counts) -> Specification:
    options, offsets = plan.options, plan.offset_terms
    pairs = MOST_PAIRS if options.pairs in (None, "auto") else options.pairs
    return Specification(
        terms={term: bases for term, bases in zip(plan.terms, plan.baselines, strict=True) if term not in offsets},
        counts={column.name: each for column, each in zip(plan.inputs, counts.levels, strict=True)},
        is_automatic=options.curves,
        most_pairs=int(pairs) if options.curves else 0,
        directions=plan.directions,
    )


def _sums(reader: LabelledRowReader, observer: Observer, leave_out: Split | None, summer: Summer, block: Block) -> Sums:
    rows = reader(block)
    return summer(observer(rows if leave_out is None else rows.where(~leave_out.held_out(rows))))


def _groups(rows: Rows) -> Indices | None:
    return None if rows.group is None else np.unique(rows.group, return_inverse=True)[1]


def _periods(rows: Rows) -> Indices | None:
    """Stretches of time with about as many rows each."""
    return None if rows.order is None else np.sort(rows.order).searchsorted(rows.order) * PERIODS // len(rows)


def _mean(cells: Vector) -> float:
    seen = cells[~np.isnan(cells)]
    return float(seen.mean()) if len(seen) else 1.0
