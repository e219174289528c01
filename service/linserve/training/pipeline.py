"""Training from end to end: read, plan, fit, measure and write the card."""

import time
from typing import Any

import numpy as np
from msgspec.structs import replace

from linserve.errors import Invalid
from linserve.model import Card, Model
from linserve.model.card import Provenance, RowCounts, timestamp
from linserve.model.fingerprints import with_table
from linserve.model.parts import Sample
from linserve.options import Options
from linserve.options.declaration import MAX_TERMS
from linserve.tables import Arrays, bound_to
from linserve.training.append.base import AppendBase
from linserve.training.append.repeats import refuse_repeated_rows
from linserve.training.classes import missed_class_notes, with_positive_class
from linserve.training.comparison.row_hashes import hash_training_rows
from linserve.training.describe.card import given_options_of, options_of
from linserve.training.describe.family_advice import negative_prediction_notes
from linserve.training.describe.notes import merged
from linserve.training.design.rows import Rows, located
from linserve.training.executor import LOCAL, Executor
from linserve.training.fitted import Fits
from linserve.training.fitting import Fitter
from linserve.training.like.inputs import plan_with_inputs
from linserve.training.like.options import Like
from linserve.training.mapping import Mapper
from linserve.training.progress import Progress, Reporter, unreported
from linserve.training.retransformation import in_own_units
from linserve.training.sample import pick_rows, sample_of, sample_size
from linserve.training.validation.calibration import with_conformal_intervals
from linserve.training.validation.holdout import Measurement, holdout_of, on_held_out_rows, on_test_data
from linserve.training.validation.metrics import checked_scores
from linserve.version import __version__


def train_model(
    data: Any,
    options: Options,
    *,
    base: AppendBase | None = None,
    like: Like | None = None,
    progress: Reporter | None = None,
    max_terms: int = MAX_TERMS,
    executor: Executor = LOCAL,
    hash_rows: bool = False,
) -> Model:
    """Fit `data`, which is anything that `open_source` takes. With `base`, its rows join those of that version.

    With `like`, `options` are its own. With `hash_rows`, the model can recognise its rows in a comparison.
    """
    started, report, given = time.perf_counter(), progress or unreported, options
    if base:
        options = base.options(options)
    elif like:
        data, test_data = (bound_to(each, like.card.inputs, like.card.target) for each in (data, options.test_data))
        options = replace(options, test_data=test_data)
    elif isinstance(data, Arrays) and options.target is None:
        options = replace(options, target=data.target)
    before = base.model.card.rows if base else RowCounts(0, 0, 0)

    report(Progress("reading"))
    reading = base.reading(options) if base else like.reading if like else options
    with executor.open(data, reading) as source, executor.mapper(report) as mapper:
        _check_steps(options, mapper)
        if base:
            plan, table = base.plan(source, options, max_terms, mapper)
        else:
            options, inputs = like.for_table(options, source.names) if like else (options, None)
            plan, table = plan_with_inputs(source, options, max_terms, mapper, inputs)
        split = plan.split(before.read)
        with located(table):
            plan = with_positive_class(plan, table, mapper)
            sampled_share = min(1.0, sample_size(len(plan.inputs)) / (before.used + plan.labelled))
            sampled_rows = pick_rows(table.rows, sampled_share * table.rows, options.seed)
            if plan.is_additive:
                # Imported here, so that a plain fit does not wait for scipy.optimize to load.
                from linserve.training.methods.additive.fitting import AdditiveFitter

                fits = AdditiveFitter(plan, table, split, mapper).fit(sampled_rows)
            else:
                fits = Fitter(plan, table, split, mapper, base).fit(sampled_rows)
            fits = in_own_units(fits, table, mapper, base)
            if options.test_data is None:
                test = on_held_out_rows(fits, table, mapper)
            else:
                test = on_test_data(fits, table.reading, executor.open, mapper)
            train_metrics = fits.stored.training_metrics(table, mapper)
            sample = _sample(fits, test, base.sampled(plan, sampled_share * before.used) if base else None)
        fingerprints, unlisted, tables = [table.fingerprint], None, 1
        if base:
            fingerprints, unlisted = with_table(
                base.model.card.provenance, base.model.unlisted_tables, table.fingerprint
            )
            tables += base.model.card.provenance.tables
        row_hashes = None
        if hash_rows:
            row_hashes = hash_training_rows(fits.stored.plan, sample, table, mapper, base.model if base else None)
        if base:
            refuse_repeated_rows(base.model, row_hashes, table)

    stored, plan, fit = fits.stored, fits.stored.plan, fits.stored.fit
    notes = [*plan.notes, *stored.notes(sample.target, options.algorithm == "auto"), *test.notes]
    metrics = test.metrics(train_metrics, fits)
    notes += missed_class_notes(plan.target, metrics.confusion, "test" if metrics.test else "training")
    if options.algorithm == "auto":
        notes += negative_prediction_notes(plan, table.columns[plan.target.name], sample)
    card = Card(
        name=options.name,
        created=timestamp(),
        algorithm=plan.algorithm,
        family=plan.family,
        target=plan.target.name,
        target_type=plan.target.kind,
        classes=None if plan.target.classes is None else list(plan.target.classes),
        inputs=plan.inputs,
        coefficients=stored.coefficients(),
        effects=stored.effects(),
        std_errors=fit.std_errors,
        converged=fit.converged,
        rows=RowCounts(before.read + table.rows, before.used + plan.used, test.rows),
        metrics=metrics,
        holdout=holdout_of(plan, split, table) if test.measures else None,
        options=options_of(plan, fit, table.reading, split.test_size),
        given_options=base.given_options(given) if base else given_options_of(options, plan),
        loss_history=fit.history,
        validation=fit.validation,
        notes=merged(notes),
        provenance=Provenance(fingerprints, __version__, round(time.perf_counter() - started, 4), tables),
    )
    return Model(
        card,
        with_conformal_intervals(stored.parameters, card, sample, test.scored),
        sample,
        stored.append_state(),
        row_hashes,
        unlisted,
    )


def _check_steps(options: Options, mapper: Mapper) -> None:
    if options.batch_size is not None and not mapper.is_local:
        message = "batch_size takes rows in turn, which a cluster cannot share out. Remove batch_size or cluster."
        raise Invalid(message, "inapplicable_option")


def _sample(fits: Fits, test: Measurement, earlier: Rows | None) -> Sample:
    """The remembered rows, then this table's, then those of a separate test table.

    Rows that the fit skipped are among them, since requests will be like those too.
    """
    stored, predictor = fits.stored, fits.stored.predictor
    own, is_separate = fits.sampled, stored.plan.options.test_data is not None
    if fits.skipped:
        skipped = Rows.join(fits.skipped)
        own = Rows.join([own, skipped.where(np.isfinite(predictor.scores(skipped.cells).sum(axis=1)))])
        own = own.take(own.row.argsort())
    parts = [
        earlier,
        Rows(own.cells, own.y, own.weights, own.row + stored.split.first_row),
        test.sampled if is_separate else None,
    ]
    rows = Rows.join([Rows(part.cells, part.y, part.weights, part.row) for part in parts if part is not None])
    scores, held_out = checked_scores(predictor, rows), np.zeros(len(rows), bool)
    if test.sampled:
        measured = test.sampled if is_separate else own
        places = np.arange(len(measured)) if is_separate else own.row.searchsorted(test.sampled.row)
        held_out[len(rows) - len(measured) + places] = True
        scores[held_out] = test.scores
    return sample_of(stored.plan.inputs, rows, scores, held_out)
