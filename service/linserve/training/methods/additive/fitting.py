"""The two fits of a model with curves: the stored one, and the trial that never sees the held-out rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.errors import Invalid, TooLarge, quoted
from linserve.families import Family, GaussianLogLink
from linserve.families.tweedie import Tweedie
from linserve.solvers.additive.components import Specification
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.posterior import Posterior
from linserve.solvers.additive.refit import DerivativeMapper, DerivativeSums, refit
from linserve.solvers.additive.search import search
from linserve.solvers.newton.shape import with_shape_for
from linserve.tables.table import Block, Table
from linserve.terms.notes import Note
from linserve.training.coarsening import coarsened
from linserve.training.design.rows import LabelledRowReader, Rows, Target
from linserve.training.fitted import Fits
from linserve.training.mapping import Mapper, one_blas_thread
from linserve.training.methods import OVERFLOW
from linserve.training.methods.additive.observer import ObservationMaker
from linserve.training.methods.additive.result import AdditiveFit
from linserve.training.methods.additive.sampling import Counts, draw, sample_size, survey
from linserve.training.plan.plan import Plan
from linserve.training.progress import Progress
from linserve.training.validation.split import Split

MOST_TERMS, MOST_PAIRS = 1000, 40
FEWEST_ROWS_FOR_A_LINK = 30
# Amounts that multiply usually vary more as they grow, so a log link is fitted with a variance of mean^1.5.
MULTIPLYING = Tweedie(1.5)
# Its predictions stop at about this multiple of the largest target.
CEILING = 2
SHAPE_ROWS = 10_000


class _Choice(Struct, frozen=True):
    """A model as chosen on a sample. `is_complete` says that the sample had every row."""

    observer: ObservationMaker
    posterior: Posterior
    is_complete: bool
    notes: list[Note]


class AdditiveFitter:
    def __init__(self, plan: Plan, table: Table, split: Split, mapper: Mapper) -> None:
        self._plan, self._table, self._split, self._mapper = plan, table, split, mapper

    def fit(self, sampled_rows: NDArray[np.int64]) -> Fits:
        _check(self._plan)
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
        # A date, a boolean and a logarithm are no amounts.
        is_amount = plan.family.is_quadratic and type(plan.target) is Target and plan.target.kind is None
        if plan.options.curves and is_amount and plan.used >= FEWEST_ROWS_FOR_A_LINK and 0 <= column.low < column.high:
            return [plan.family, MULTIPLYING]
        return [plan.family]

    def _choose(self, families: list[Family], counts: Counts, levels: Counts, leave_out: Split | None) -> _Choice:
        """On a sample of the rows that `counts` counts. `levels` decides which levels get an effect."""
        rows, stands_for = draw(self._plan, self._table, self._mapper, counts, leave_out)
        self._mapper.report(Progress("choosing curves"))
        plan = self._plan
        observer = ObservationMaker.of(plan.inputs, plan.target.exposure, rows)
        if plan.options.curves and plan.family.is_quadratic:
            observer = observer.without_outliers(rows.y)
        sample, specification = observer.sample(rows, stands_for), _specification(plan, levels)
        posterior = search(families, specification, sample)
        if plan.family.shape is not None:
            # A shape such as theta says how far rows stray, so it is judged on rows left out, and then used.
            places, scores = posterior.leave_one_out_scores(SHAPE_ROWS)
            family = with_shape_for(posterior.likelihood.family, scores, sample.y[places], sample.weights[places])
            posterior = search([family], specification, sample)
        notes = self._outlier_notes(int(np.count_nonzero(rows.y != sample.y)))
        return _Choice(observer, posterior, len(rows) == counts.rows, notes)

    def _on_every_row(
        self, choice: _Choice, leave_out: Split | None, start: AdditiveModel | None = None
    ) -> AdditiveModel:
        if choice.is_complete:
            return choice.posterior.model
        sums_of = partial(_sums, self._plan.reader(self._table), choice.observer, leave_out)

        def passes(summer: DerivativeMapper) -> Iterator[DerivativeSums]:
            return self._mapper.map(partial(sums_of, summer), self._table.blocks, "fitting")

        return refit(choice.posterior, (start or choice.posterior.model).coefficients, passes)

    def _result(self, choice: _Choice, model: AdditiveModel, counts: Counts) -> AdditiveFit:
        plan, family = self._plan, model.likelihood.family
        if family.link is not plan.family.link:
            y = choice.posterior.sample.y
            family = GaussianLogLink(coarsened(CEILING * y.max(keepdims=True), y.mean() or 1.0).item())
        plan = replace(plan, target=replace(plan.target, family=family))
        return AdditiveFit.of(plan, self._split, model, choice.posterior.sample, counts, choice.notes)

    def _outlier_notes(self, outliers: int) -> list[Note]:
        """The note gives no value, since each would be one row's target."""
        if not outliers:
            return []
        name = self._plan.target.name
        message = (
            f"A few values of {quoted(name)} lie far outside the range of the rest, and were fitted as the nearer "
            "end of that range. Check its lowest and highest values."
        )
        return [Note("target_outliers", message, name)]


def _check(plan: Plan) -> None:
    if plan.options.std_errors:
        message = "std_errors does not apply beside a penalised curve, whose errors are Bayesian. Remove it."
        raise Invalid(message, "inapplicable_option")
    if len(plan.written) > MOST_TERMS:
        message = f"A model with curves takes at most {MOST_TERMS:,} inputs or terms, not {len(plan.written):,}."
        raise TooLarge(f"{message} Name fewer features, or use algorithm lasso to find them.", "too_many_terms")


def _specification(plan: Plan, counts: Counts) -> Specification:
    options, offsets = plan.options, plan.offset_terms
    pairs = MOST_PAIRS if options.pairs in (None, "auto") else options.pairs
    return Specification(
        terms={term: bases for term, bases in zip(plan.terms, plan.baselines, strict=True) if term not in offsets},
        counts={column.name: each for column, each in zip(plan.inputs, counts.levels, strict=True)},
        is_automatic=options.curves,
        most_pairs=int(pairs) if options.curves else 0,
        directions=plan.directions,
    )


def _sums(
    reader: LabelledRowReader,
    observer: ObservationMaker,
    leave_out: Split | None,
    summer: DerivativeMapper,
    block: Block,
) -> DerivativeSums:
    rows = reader(block)
    return summer(observer(rows if leave_out is None else rows.where(~leave_out.held_out(rows))))
