"""Measure a new model on rows that it has not learned from: held-out ones, or a separate table."""

import math
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from linserve.arrays import Matrix
from linserve.errors import Invalid, quoted
from linserve.model.card import Metrics
from linserve.model.methods_used import Holdout
from linserve.options import Reading
from linserve.tables import inherited_reading
from linserve.tables.table import Table
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training.design.rows import Rows
from linserve.training.evaluation import measure_table, measuring_notes, read_labelled
from linserve.training.executor import Opener
from linserve.training.fitted import Fits, Fitted
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.sample import sample_rows, sample_size
from linserve.training.validation.confidence import ScoredRows, large_errors
from linserve.training.validation.metrics import MeasuredBlocks, Measurer, Measures, checked_scores
from linserve.training.validation.split import Split

SECONDS_A_DAY = 86_400
FEWEST_FOR_A_TAIL = 30


class Measurement(Struct, frozen=True):
    """`sampled` are some of the measured rows, and `scores` what the fit that never saw them gave.

    `scored` has many more rows' scores and targets, without their cells.
    """

    rows: int = 0
    measures: Measures | None = None
    notes: list[Note] = []
    sampled: Rows | None = None
    scores: Matrix | None = None
    scored: ScoredRows | None = None

    def metrics(self, train: dict[str, Any], fits: Fits) -> Metrics:
        """The card's metrics: these, and `train` for the training rows."""
        test, intervals, baseline, by_class = self.measures or (None,) * 4
        figures = {name: value for name, value in train.items() if name != "confusion"}
        constant, errors = fits.stored.constant.tolist(), _large_errors(fits)
        return Metrics(figures, test, intervals, baseline, by_class, constant, errors, train.get("confusion"))


def on_held_out_rows(fits: Fits, table: Table, mapper: Mapper) -> Measurement:
    trial, split = fits.trial, fits.stored.split
    if not split.test_size:
        return Measurement()
    if trial is None or isinstance(trial, Invalid):
        why = f"the rows that are not held out cannot be fitted. {trial}" if trial else _why_none(fits.stored)
        return Measurement(notes=[Note("not_measured", f"There are no test metrics, because {why}")])
    measured = Measurer(trial.plan.reader(table), trial.predictor, split, trial.constant).over(table, mapper)
    if not measured.rows:
        return Measurement(notes=[Note("not_measured", "There are no test metrics, because no row can be tested.")])
    notes = []
    if fits.stored.fit.converged and not trial.fit.converged:
        notes.append(Note("test_fit_not_converged", "The fit behind the test metrics did not converge."))
    return _measurement(trial, measured, fits.sampled.where(split.tested(fits.sampled)), notes)


def on_test_data(fits: Fits, usual: Reading, open_source: Opener, mapper: Mapper) -> Measurement:
    """`usual` is how the training table was read."""
    stored, plan, options = fits.stored, fits.stored.plan, fits.stored.plan.options
    with open_source(options.test_data, inherited_reading(asdict(usual), options)) as source:
        table, reader = read_labelled(source, plan.inputs, plan.target, options.weights, options.group_by)
        measured = measure_table(table, Measurer(reader, stored.predictor, constant=stored.constant), mapper)
        sampled = sample_rows(reader, table, sample_size(len(plan.inputs)) / 4, options.seed, mapper)
    errors = _large_errors(fits)
    return _measurement(stored, measured, sampled, measuring_notes(table, measured), errors)


def holdout_of(plan: Plan, split: Split, table: Table) -> Holdout:
    """The card's record of how the test rows were chosen."""
    options, start = plan.options, split.tested_from
    if options.test_data is not None:
        return Holdout("test_data")
    since: float | str | None = None
    if options.order_by and start is not None:
        column = table.columns[Names(table.columns).require(options.order_by, "order_by")]
        start = start if math.isfinite(start) else column.low
        if column.type == "date" and math.isfinite(start):
            since = str(np.datetime64(round(start * SECONDS_A_DAY), "s")).removesuffix("T00:00:00")
        elif not math.isnan(start):
            since = float(column.levels[int(start)]) if column.levels else float(start)
    return Holdout(split.scheme, options.group_by, options.order_by, since)


def _why_none(stored: Fitted) -> str:
    if (order_by := stored.plan.options.order_by) and stored.split.tested_from == math.inf:
        return f"every row has the same {quoted(order_by)}, so none is later. To test other rows, set order_by to none."
    return "no row was held out."


def _large_errors(fits: Fits) -> list[float] | None:
    """The large errors of the fitted rows only, since that of a row which was set aside would give its target away."""
    stored, rows = fits.stored, fits.sampled
    if len(rows) < FEWEST_FOR_A_TAIL or stored.plan.family.has_classes:
        return None
    return large_errors(stored.plan.family, fits.sampled_scores, rows.y)


def _measurement(
    fitted: Fitted, measured: MeasuredBlocks, sampled: Rows, notes: list[Note], errors: list[float] | None = None
) -> Measurement:
    measures = measured.measures(fitted.plan.fixed_intercept != 0, errors)
    return Measurement(
        measured.rows, measures, notes, sampled, checked_scores(fitted.predictor, sampled), measured.scored
    )
