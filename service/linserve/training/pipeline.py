"""Training from end to end: read, plan, fit, measure and write the card."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Invalid
from linserve.model import Card, Model
from linserve.model.card import RowCounts, timestamp
from linserve.options import Options
from linserve.options.declaration import MAX_TERMS
from linserve.tables.table import Table
from linserve.training.append.base import AppendBase
from linserve.training.describe.class_notes import missed_class_notes
from linserve.training.describe.family_advice import negative_prediction_notes
from linserve.training.describe.notes import merged
from linserve.training.describe.options import options_of
from linserve.training.describe.sample import sample_of
from linserve.training.design.faults import located
from linserve.training.executor import LOCAL, Executor
from linserve.training.fitted import Fits
from linserve.training.fitting import Fitter
from linserve.training.like.options import Like
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.plan.positive_class import with_positive_class
from linserve.training.progress import Progress, Reporter, unreported
from linserve.training.retransformation import in_own_units
from linserve.training.sample import pick_rows, sample_size
from linserve.training.start import start_from
from linserve.training.validation.calibration import with_conformal_intervals
from linserve.training.validation.holdout import holdout_of, on_held_out_rows, on_test_data
from linserve.training.validation.split import Split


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
    started, report, start = time.perf_counter(), progress or unreported, start_from(base, like)
    data, asked = start.prepared(data, options)
    before = start.rows

    report(Progress("reading"))
    with executor.open(data, start.reading(asked)) as source, executor.mapper(report) as mapper:
        _check_steps(asked, mapper)
        asked, plan, table = start.plan(source, asked, max_terms, mapper)
        split = plan.split(before.read)
        with located(table):
            plan = with_positive_class(plan, table, mapper)
            sampled_share = min(1.0, sample_size(len(plan.inputs)) / (before.used + plan.labelled))
            sampled_rows = pick_rows(table.rows, sampled_share * table.rows, asked.seed)
            fits = _fitted(plan, table, split, mapper, start.base, sampled_rows)
            if asked.test_data is None:
                test = on_held_out_rows(fits, table, mapper)
            else:
                test = on_test_data(fits, table.reading, executor.open, mapper)
            train_metrics = fits.stored.training_metrics(table, mapper)
            sample = sample_of(fits, test, start.sampled(plan, sampled_share))
            metrics = test.metrics(train_metrics, fits)
        row_hashes = start.row_hashes(fits.stored.plan, sample, table, mapper) if hash_rows else None

    stored, plan, fit = fits.stored, fits.stored.plan, fits.stored.fit
    notes = [*plan.notes, *stored.notes(sample.target, asked.algorithm == "auto"), *test.notes]
    notes += missed_class_notes(plan.target, metrics.confusion, "test" if metrics.test else "training")
    if asked.algorithm == "auto":
        notes += negative_prediction_notes(plan, table.columns[plan.target.name], sample)
    provenance, unlisted = start.provenance(table, round(time.perf_counter() - started, 4))
    card = Card(
        name=asked.name,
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
        given_options=start.given_options(options, asked, plan),
        loss_history=fit.history,
        validation=fit.validation,
        notes=merged(notes),
        provenance=provenance,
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


def _fitted(
    plan: Plan, table: Table, split: Split, mapper: Mapper, base: AppendBase | None, sampled_rows: NDArray[np.int64]
) -> Fits:
    if plan.is_additive:
        # Imported here, so that a plain fit does not wait for scipy.optimize to load.
        from linserve.training.methods.additive.fitting import AdditiveFitter

        fits = AdditiveFitter(plan, table, split, mapper).fit(sampled_rows)
    else:
        fits = Fitter(plan, table, split, mapper, base).fit(sampled_rows)
    return in_own_units(fits, table, mapper, base)
