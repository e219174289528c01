"""Training from end to end: read, plan, fit, measure and write the card."""

import time
from typing import Any

import numpy as np
from msgspec.structs import replace

from linserve.errors import Invalid
from linserve.model import Card, Model
from linserve.model.card import Metrics, Provenance, RowCounts, timestamp
from linserve.model.parts import Sample
from linserve.options import Options
from linserve.options.declaration import MAX_TERMS
from linserve.tables import Arrays, bound_to
from linserve.tables.table import Table
from linserve.training.append import AppendBase
from linserve.training.append_state import remember
from linserve.training.card import coefficients_of, fit_notes, given_options_of, options_of
from linserve.training.design.rows import LabelledRowReader, Rows, located
from linserve.training.executor import LOCAL, Executor
from linserve.training.fitting import Fits, Fitter, Solved
from linserve.training.like.inputs import plan_with_inputs
from linserve.training.like.options import Like
from linserve.training.mapping import Mapper
from linserve.training.notes import merged
from linserve.training.progress import Progress, Reporter, unreported
from linserve.training.sample import pick_rows, sample_of, sample_size
from linserve.training.validation.holdout import Measurement, on_held_out_rows, on_test_data
from linserve.training.validation.least_squares_metrics import least_squares_metrics
from linserve.training.validation.metrics import Measurer, checked_scores
from linserve.version import __version__


def train_model(
    data: Any,
    options: Options,
    *,
    past: AppendBase | None = None,
    like: Like | None = None,
    progress: Reporter | None = None,
    max_terms: int = MAX_TERMS,
    site: Executor = LOCAL,
) -> Model:
    """Fit `data`, which is anything that `open_source` takes. With `past`, its rows join those of that version.

    With `like`, `options` are its own.
    """
    started, report, given = time.perf_counter(), progress or unreported, options
    if past:
        options = past.options(options)
    elif like:
        data, test_data = (bound_to(each, like.card.inputs, like.card.target) for each in (data, options.test_data))
        options = replace(options, test_data=test_data)
    elif isinstance(data, Arrays) and options.target is None:
        options = replace(options, target=data.target)
    before = past.model.card.rows if past else RowCounts(0, 0, 0)

    report(Progress("reading"))
    reading = past.reading(options) if past else like.reading if like else options
    with site.open(data, reading) as source, site.mapper(report) as mapper:
        _check_steps(options, mapper)
        if past:
            plan, table = past.plan(source, options, max_terms, mapper)
        else:
            options, inputs = like.for_table(options, source.names) if like else (options, None)
            plan, table = plan_with_inputs(source, options, max_terms, mapper, inputs)
        split = plan.split(before.read)
        with located(table):
            fitter = Fitter(plan, table, split, mapper, past)
            sampled_share = min(1.0, sample_size(len(plan.inputs)) / (before.used + plan.labelled))
            fits = fitter.fit(pick_rows(table.rows, sampled_share * table.rows, options.seed))
            if options.test_data is None:
                test = on_held_out_rows(fits, table, fitter.reader, mapper)
            else:
                test = on_test_data(fits.stored, table.reading, site.open, mapper)
            train_metrics = _train_metrics(fits.stored, table, fitter.reader, mapper)
            sample = _sample(fits, test, past.sampled(plan, sampled_share * before.used) if past else None)
        fingerprints = [*(past.model.card.provenance.fingerprints if past else ()), table.fingerprint]

    problem, fit = fits.stored.problem, fits.stored.fit
    notes = [*plan.notes, *fit_notes(problem, fit, sample.target, options.algorithm == "auto"), *test.notes]
    card = Card(
        name=options.name,
        created=timestamp(),
        algorithm=plan.algorithm,
        family=plan.family,
        target=plan.target.name,
        target_type=plan.target.kind,
        classes=None if plan.target.classes is None else list(plan.target.classes),
        inputs=plan.inputs,
        coefficients=coefficients_of(problem, fit),
        converged=fit.converged,
        rows=RowCounts(before.read + table.rows, before.used + plan.used, test.rows),
        metrics=Metrics(train_metrics, test.metrics),
        options=options_of(plan, fit, table.reading, split.test_size),
        given_options=past.given_options(given) if past else given_options_of(options, plan),
        loss_history=fit.history,
        validation=fit.validation,
        notes=merged(notes),
        provenance=Provenance(fingerprints, __version__, round(time.perf_counter() - started, 4)),
    )
    return Model(card, fits.stored.parameters, sample, remember(problem))


def _check_steps(options: Options, mapper: Mapper) -> None:
    if options.batch_size is not None and not mapper.is_local:
        message = "batch_size takes rows in turn, which a cluster cannot share out. Remove batch_size or cluster."
        raise Invalid(message, "inapplicable_option")


def _train_metrics(stored: Solved, table: Table, reader: LabelledRowReader, mapper: Mapper) -> dict[str, Any]:
    plan, fit = stored.problem.plan, stored.fit
    if plan.family.is_quadratic:
        return least_squares_metrics(stored.problem, fit)
    constant = fit.constant if plan.fixed_intercept is None else fit.intercept
    measured = Measurer(reader, stored.predictor, constant=constant, ranks=False).over(table, mapper)
    return plan.family.training_metrics(measured.blocks, fit.free if fit.converged else None)


def _sample(fits: Fits, test: Measurement, earlier: Rows | None) -> Sample:
    """The remembered rows, then this table's, then those of a separate test table.

    Rows that the fit skipped are among them, since requests will be like those too.
    """
    problem, predictor = fits.stored.problem, fits.stored.predictor
    own, is_separate = fits.sampled, problem.plan.options.test_data is not None
    if fits.skipped:
        skipped = Rows.join(fits.skipped)
        own = Rows.join([own, skipped.where(np.isfinite(predictor.scores(skipped.cells).sum(axis=1)))])
        own = own.take(own.row.argsort())
    parts = [
        earlier,
        Rows(own.cells, own.y, None, own.row + problem.split.first_row),
        test.sampled if is_separate else None,
    ]
    rows = Rows.join([Rows(part.cells, part.y, None, part.row) for part in parts if part is not None])
    scores, held_out = checked_scores(predictor, rows), np.zeros(len(rows), bool)
    if test.sampled:
        measured = test.sampled if is_separate else own
        places = np.arange(len(measured)) if is_separate else own.row.searchsorted(test.sampled.row)
        held_out[len(rows) - len(measured) + places] = True
        scores[held_out] = test.scores
    return sample_of(problem.plan.inputs, rows, scores, held_out)
