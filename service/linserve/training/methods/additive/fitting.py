"""The two fits of a model with curves: the stored one, and the trial that never sees the held-out rows."""

from collections.abc import Iterator
from functools import partial
from operator import call

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.errors import Invalid, TooLarge, quoted
from linserve.families import Family
from linserve.families.tweedie import Tweedie
from linserve.solvers.additive.components import Specification
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.monotone import constrained
from linserve.solvers.additive.observations import Observations
from linserve.solvers.additive.posterior import Posterior
from linserve.solvers.additive.refit import DerivativeMapper, DerivativeSums, refit
from linserve.solvers.additive.search import Search
from linserve.solvers.newton.shape import with_shape_for
from linserve.tables.table import Block, Table
from linserve.terms.notes import Note
from linserve.training.blas_threads import one_blas_thread
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import Rows
from linserve.training.design.target import Target
from linserve.training.fitted import Fits
from linserve.training.mapping import Mapper, ThreadMapper
from linserve.training.methods import OVERFLOW
from linserve.training.methods.additive.direction_notes import direction_notes
from linserve.training.methods.additive.limits import log_link_family
from linserve.training.methods.additive.observer import ObservationMaker
from linserve.training.methods.additive.result import AdditiveFit
from linserve.training.methods.additive.sampling import Counts, draw, sample_size, survey
from linserve.training.plan.plan import Plan
from linserve.training.progress import Progress, unreported
from linserve.training.validation.split import Split

MOST_TERMS, MOST_PAIRS = 1000, 40
FEWEST_ROWS_FOR_A_LINK = 30
# Amounts that multiply usually vary more as they grow, so a log link is fitted with a variance of mean^1.5.
MULTIPLYING = Tweedie(1.5)
SHAPE_ROWS = 10_000


class _Drawn(Struct, frozen=True):
    """A sample on which a model is chosen. `is_complete` says that it has every row."""

    observer: ObservationMaker
    sample: Observations
    specification: Specification
    is_complete: bool
    notes: list[Note]

    @np.errstate(all="ignore")
    def start(self, family: Family) -> Search:
        return Search(family, self.specification, self.sample)

    @np.errstate(all="ignore")
    def choose(self, family: Family, started: Search | None = None) -> Posterior:
        posterior = (started or self.start(family)).finish()
        if family.shape is None:
            return posterior
        # A shape such as theta says how far rows stray, so it is judged on rows left out, and then used.
        rows, scores = posterior.leave_one_out_scores(SHAPE_ROWS)
        return self.start(with_shape_for(family, scores, self.sample.y[rows], self.sample.weights[rows])).finish()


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
        if training.rows in (0, everything.rows):
            whole = self._draw(everything, everything, None)
            (posterior,) = self._choose(whole)
            stored = self._result(whole, posterior, self._on_every_row(whole, posterior, None), everything)
            return stored, None if training.rows else Invalid("Every row is held out.", "too_few_rows")
        # A large table's sample is as good without the held-out rows, so one choice serves both fits.
        # That does not hold for the latest rows, which the stored fit's trend must see.
        is_shared = training.rows > 2 * sample_size(self._plan) and self._split.tested_from is None
        part = self._draw(training, everything if is_shared else training, self._split)
        whole = part if is_shared else self._draw(everything, everything, None)
        posteriors = self._choose(part) if is_shared else self._choose(part, whole)
        trial = self._on_every_row(part, posteriors[0], self._split)
        stored_model = self._on_every_row(whole, posteriors[-1], None, trial if is_shared else None)
        stored = self._result(whole, posteriors[-1], stored_model, everything)
        return stored, self._result(part, posteriors[0], trial, training)

    def _draw(self, counts: Counts, levels: Counts, leave_out: Split | None) -> _Drawn:
        """A sample of the rows that `counts` counts. `levels` decides which levels get an effect."""
        plan = self._plan
        rows, stands_for = draw(plan, self._table, self._mapper, counts, leave_out)
        observer = ObservationMaker.of(plan.inputs, plan.target.exposure, rows)
        if plan.options.curves and plan.family.is_quadratic:
            observer = observer.without_outliers(rows)
        sample = observer.sample(rows, stands_for)
        notes = self._outlier_notes(int(np.count_nonzero(rows.y != sample.y)))
        return _Drawn(observer, sample, _specification(plan, levels), len(rows) == counts.rows, notes)

    def _choose(self, first: _Drawn, *others: _Drawn) -> list[Posterior]:
        """A model on each sample. The first settles the link, so that all their scores are on one scale.

        A search may have a thread, and shares nothing that it changes, so the count of threads changes no result.
        """
        self._mapper.report(Progress("choosing curves"))
        family, started = self._plan.family, None
        with ThreadMapper(unreported) as threads:
            # Two searches at once must need no more memory than one on a full sample.
            each_of = threads.map if 2 * len(first.sample) <= sample_size(self._plan) else map
            if self._may_multiply():
                started, multiplying = each_of(first.start, [family, MULTIPLYING])
                if multiplying.has_better_link(started):
                    family, started = MULTIPLYING, multiplying
                del multiplying
            jobs = [partial(first.choose, family, started), *(partial(each.choose, family) for each in others)]
            return list(each_of(call, jobs))

    def _may_multiply(self) -> bool:
        plan = self._plan
        column = self._table.columns[plan.target.name]
        # A date, a boolean and a logarithm are no amounts.
        is_amount = plan.family.is_quadratic and type(plan.target) is Target and plan.target.kind is None
        return (
            plan.options.curves and is_amount and plan.used >= FEWEST_ROWS_FOR_A_LINK and 0 <= column.low < column.high
        )

    def _on_every_row(
        self, drawn: _Drawn, posterior: Posterior, leave_out: Split | None, start: AdditiveModel | None = None
    ) -> AdditiveModel:
        if drawn.is_complete:
            return replace(posterior.model, group_covariance=posterior.group_covariance(posterior.dispersion))
        sums_of = partial(_sums, self._plan.reader(self._table), drawn.observer, leave_out)

        def passes(summer: DerivativeMapper) -> Iterator[DerivativeSums]:
            return self._mapper.map(partial(sums_of, summer), self._table.blocks, "fitting")

        return refit(posterior, (start or posterior.model).coefficients, passes)

    def _result(self, drawn: _Drawn, posterior: Posterior, model: AdditiveModel, counts: Counts) -> AdditiveFit:
        plan, family, notes = self._plan, model.likelihood.family, drawn.notes
        dispersion = posterior.dispersion if drawn.is_complete else posterior.table_dispersion()
        if plan.directions:
            free, model = model, constrained(model, posterior, dispersion, plan.directions)
            notes = notes + direction_notes(plan, free, model, drawn.sample)
        if family.link is not plan.family.link:
            family = log_link_family(model, drawn.sample)
        plan = replace(plan, target=replace(plan.target, family=family))
        return AdditiveFit.of(plan, self._split, model, dispersion, drawn.sample, counts, notes)

    def _outlier_notes(self, outliers: int) -> list[Note]:
        """A note on outlying targets. It gives no value, since each would be one row's target."""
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
        raise Invalid(message, "inapplicable_option", option="std_errors")
    if len(plan.written) > MOST_TERMS:
        message = f"A model with curves takes at most {MOST_TERMS:,} inputs or terms, not {len(plan.written):,}."
        raise TooLarge(f"{message} Name fewer features, or use algorithm lasso to find them.", "too_many_terms")


def _specification(plan: Plan, counts: Counts) -> Specification:
    options, offsets = plan.options, plan.offset_terms
    pairs = MOST_PAIRS if options.pairs in (None, "auto") else options.pairs
    return Specification(
        terms={term: bases for term, bases in zip(plan.terms, plan.baselines, strict=True) if term not in offsets},
        counts={column.name: each for column, each in zip(plan.inputs, counts.levels, strict=True)},
        link=plan.family.link,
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
