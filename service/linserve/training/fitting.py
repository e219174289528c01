"""The two fits of one training: the stored one on every row, and the trial that never sees the held-out rows."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.errors import Invalid
from linserve.options import ALGORITHMS
from linserve.solvers.summary import Summary, merge
from linserve.tables.table import Table
from linserve.tables.threads import submit
from linserve.training.append.base import AppendBase
from linserve.training.blas_threads import one_blas_thread
from linserve.training.covariance import with_std_errors
from linserve.training.design.batches import BatchMaker, TableBatches
from linserve.training.design.designer import Designer
from linserve.training.design.layout import make_layout
from linserve.training.design.model_matrix import ModelMatrix
from linserve.training.design.rows import NO_ROWS, Rows
from linserve.training.design.summaries import Summaries, Summariser, check_finite, merge_by_key
from linserve.training.fitted import Fits
from linserve.training.mapping import Mapper
from linserve.training.methods import fit
from linserve.training.plan.plan import Plan
from linserve.training.problem import Fit, NeedsPrecision, Problem
from linserve.training.solved import Solved
from linserve.training.validation.random_folds import RandomSplit
from linserve.training.validation.split import Split

# While rows * columns^2 is under this, QR takes a few milliseconds and there is no need to try cross-products.
# A penalty moves the weights far more than cross-products' rounding does, so a penalised fit tries them sooner.
SMALL, SMALL_PENALISED = 2e7, 1e6
# numpy and SciPy each have a BLAS whose idle threads spin, which slows the other's, and all else, by more than threads
# gain on any but a large factorisation. Neither starts them for a tiny table.
UNTHREADED_CELLS, THREADED_WORK = 2_000, 8e9
# A factorisation of fewer than about 300 columns is too brief to repay a thread.
SIDE_BY_SIDE_WORK = 3e7


class Fitter:
    """Summarises a table, and solves from the summaries. With a `base`, that version's summaries join them."""

    def __init__(self, plan: Plan, table: Table, split: Split, mapper: Mapper, base: AppendBase | None) -> None:
        self._plan, self._table, self._split, self._mapper = plan, table, split, mapper
        self._reader = plan.reader(table)
        first = self._first_rows()
        self._whole = first if mapper.is_local and len(first) == table.rows and plan.set_aside is None else None
        self._layout = make_layout(plan, table, first, base.live_plan.fills if base else {})
        self._remembered = self._recall(base) if base else []
        if plan.ranges_depend_on_means and not base:
            self._layout = make_layout(plan, table, first, self._means())

    def fit(self, sampled_rows: NDArray[np.int64]) -> Fits:
        rows, width = self._plan.used, self._layout.encoding.width
        is_middling = rows * width > UNTHREADED_CELLS and min(rows, width) ** 2 * width < THREADED_WORK
        with one_blas_thread() if is_middling else nullcontext():
            if rows > width and rows * width**2 > (SMALL_PENALISED if self._plan.alpha else SMALL):
                with suppress(NeedsPrecision):
                    return self._fit(sampled_rows, precise=False)
            return self._fit(sampled_rows, precise=True)

    def _first_rows(self) -> Rows:
        for block in self._table.blocks:
            if rows := next(self._mapper.map(self._reader, [block])):
                return rows
        # An append may bring only rows that are set aside.
        assert self._plan.set_aside is not None
        return self._plan.set_aside

    def _recall(self, base: AppendBase) -> list[tuple[int, Summary]]:
        """The summaries of the earlier rows, each with its segment."""
        stored, split = base.folds(self._layout), self._split
        segment = split.recalled({number: summary.rows for number, summary in stored.items()})
        recalled = [(segment[number], summary) for number, summary in stored.items()]
        if self._plan.rejoined:
            # Their groups and times are not kept.
            at_random = RandomSplit(split.seed, 0.0, split.folds, split.first_row)
            rejoined = self._summariser(at_random, precise=True).by_bucket(self._plan.rejoined)
            recalled += ((segment.get(number, 0), summary) for number, summary in rejoined.items())
        return recalled

    def _means(self) -> dict[str, float]:
        summary = merge(list(self._summaries(self._split, False).buckets.values()))
        fills = ModelMatrix(self._plan, self._layout, summary).fills
        return {name: fills[name] for name in self._layout.encoding.fills}

    def _fit(self, sampled_rows: NDArray[np.int64], precise: bool) -> Fits:
        # A fit that passes over the rows seldom needs its folds, and one that does makes hundreds of passes anyway.
        split = self._split if self._plan.family.is_quadratic else replace(self._split, folds=1)
        summaries = self._summaries(split, precise, sampled_rows)
        problem = self._problem(summaries, precise)
        try_trial = partial(self._trial, summaries, precise)
        if max(summaries.buckets, default=0) < split.segments:
            stored, trial = self._stored(problem, summaries), None
        elif self._solves_side_by_side:
            # The stored fit's matrix is made here, outside `fit`, which would silence its overflows.
            with ThreadPoolExecutor(1, "linserve-trial") as pool, np.errstate(all="ignore"):
                begun = submit(pool, try_trial, problem.matrix)
                stored, trial = self._stored(problem, summaries), begun.result()
        else:
            stored = self._stored(problem, summaries)
            trial = try_trial(stored.problem.matrix, stored.fit)
        return Fits(stored, trial, summaries.sampled, summaries.skipped)

    @property
    def _solves_side_by_side(self) -> bool:
        """A least-squares trial does not start from the stored fit, so it can use a core that BLAS leaves idle."""
        plan, width = self._plan, self._layout.encoding.width
        is_least_squares = ALGORITHMS[plan.algorithm].method == "least_squares" and plan.options.solver == "exact"
        return is_least_squares and SIDE_BY_SIDE_WORK < width**3 < THREADED_WORK

    def _summariser(self, split: Split, precise: bool, sampled_rows: NDArray[np.int64] = NO_ROWS) -> Summariser:
        with_bounds = self._plan.options.scale == "minmax"
        return Summariser(self._reader, self._layout, split, precise, with_bounds, sampled_rows)

    def _summaries(self, split: Split, precise: bool, sampled_rows: NDArray[np.int64] = NO_ROWS) -> Summaries:
        summaries = self._summariser(split, precise, sampled_rows).over(self._table, self._mapper, self._whole)
        # The old rows are now measured from the new ones, which may be very far away.
        for _, remembered in self._remembered:
            check_finite(remembered, self._layout)
        return summaries

    def _stored(self, problem: Problem, summaries: Summaries) -> Solved:
        found = fit(problem)
        problem = problem.as_fitted(found)
        found = with_std_errors(problem, found, bool(self._remembered))
        return Solved(problem, found, [*self._remembered, *summaries.buckets.items()])

    def _trial(
        self, summaries: Summaries, precise: bool, stored: ModelMatrix, stored_fit: Fit | None = None
    ) -> Solved | Invalid:
        """The fit without the held-out rows, or the reason why there is none."""
        try:
            problem = self._problem(summaries, precise, stored, stored_fit)
            found = fit(problem)
        except Invalid as error:
            return error
        return Solved(problem.as_fitted(found), found)

    def _problem(
        self, summaries: Summaries, precise: bool, stored: ModelMatrix | None = None, stored_fit: Fit | None = None
    ) -> Problem:
        """The stored fit's problem or, given that fit's model matrix, the trial's."""
        is_trial = stored is not None
        segments = self._segments(summaries, is_trial)

        def make_segments() -> dict[int, Summary]:
            is_by_fold = summaries.split.folds == self._split.folds
            return segments if is_by_fold else self._segments(self._summaries(self._split, precise), is_trial)

        return Problem(
            plan=self._plan,
            layout=self._layout,
            split=self._split,
            summary=merge(list(segments.values())),
            make_segments=make_segments,
            make_batches=partial(self._batches, summaries, is_trial),
            can_refine=not precise,
            report=self._mapper.report,
            stored=stored,
            stored_fit=stored_fit,
        )

    def _segments(self, summaries: Summaries, is_trial: bool) -> dict[int, Summary]:
        split, buckets = summaries.split, [*self._remembered, *summaries.buckets.items()]
        wanted = split.buckets(is_trial)
        segments = merge_by_key((bucket % split.segments, summary) for bucket, summary in buckets if bucket in wanted)
        if not segments:
            raise Invalid("Every row is held out.", "too_few_rows")
        return segments

    def _batches(self, summaries: Summaries, is_trial: bool, designer: Designer) -> TableBatches:
        counts = [sum(by_bucket[: len(summaries.split.buckets(is_trial))]) for by_bucket in summaries.counts]
        make = BatchMaker(self._reader, designer, self._split if is_trial else None)
        return TableBatches(list(compress(self._table.blocks, counts)), make, sum(counts), self._mapper)
