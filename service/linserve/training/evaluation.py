"""Measure a fitted model on a labelled table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve.errors import Invalid, quoted
from linserve.model import Model
from linserve.model.evaluation import EvaluationResult
from linserve.model.metric_names import is_shared
from linserve.options import EvaluateOptions
from linserve.tables import bound_to, inherited_reading, open_source
from linserve.tables.table import IDENTIFIER, Expected, Source, Table
from linserve.terms.inputs import Input
from linserve.terms.levels import BOOLEAN_LEVELS
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training.describe.class_notes import missed_class_notes, threshold_notes
from linserve.training.design.faults import located
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.target import Target
from linserve.training.mapping import Mapper, ThreadMapper
from linserve.training.plan.positive_class import positive_label, with_decision
from linserve.training.progress import unreported
from linserve.training.validation.metrics import MeasuredBlocks, Measurer


def evaluate_model(model: Model, data: Any, options: EvaluateOptions) -> EvaluationResult:
    card = model.card
    data, target = bound_to(data, card.inputs, card.target), Target.of(card)
    target = with_decision(target, options.positive, options.threshold)
    constant = None if card.metrics.constant is None else np.array(card.metrics.constant)
    with open_source(data, inherited_reading(card.options, options)) as source, ThreadMapper(unreported) as mapper:
        table, reader = read_labelled(source, card.inputs, target, *map(card.options.get, ("weights", "group_by")))
        measured = measure_table(table, Measurer(reader, model.predictor, constant=constant), mapper)
    measures = measured.measures(card.options.get("intercept") != 0, card.metrics.large_errors)
    notes = [*measuring_notes(table, measured), *threshold_notes(target)]
    notes += missed_class_notes(target, measures.metrics.get("confusion"), "measured")
    test = card.metrics.test and {
        name: value for name, value in card.metrics.test.items() if is_shared(name, card.family, target.family)
    }
    return EvaluationResult(card.name, card.version, measured.rows, *measures, test, positive_label(target), notes)


def read_labelled(
    source: Source, inputs: Sequence[Input], target: Target, weights: str | None, group_by: str | None = None
) -> tuple[Table, LabelledRowReader]:
    """The columns that a model needs, typed as it types them. Weights and groups apply if the table has them."""
    names = Names(source.names, "missing_column")
    types: dict[str, Expected] = {names.require(column.name, "an input of the model"): column for column in inputs}
    target_name = names.require(target.name, "the model's target")
    types[target_name] = target.input.type
    if weights := weights and names.get(weights):
        types[weights] = "number"
    if group_by := group_by and names.get(group_by):
        types.setdefault(group_by, IDENTIFIER)
    # Levels stay as typed here, because they are matched to the model's own afterwards.
    words = [c for c in (*inputs, target.input) if c.type == "category" and not set(c.levels) <= set(BOOLEAN_LEVELS)]
    as_typed = [names.require(column.name, "an input of the model") for column in words]
    table = source.read(list(types), types=types, as_typed=as_typed, target=target_name)
    return table, LabelledRowReader(table, inputs, target, weights, group_by=group_by)


def measure_table(table: Table, measurer: Measurer, mapper: Mapper) -> MeasuredBlocks:
    with located(table):
        measured = measurer.over(table, mapper)
    if not measured.rows:
        target = quoted(measurer.reader.target.name)
        raise Invalid(f"No row of the table to measure on has both {target} and every input.", "no_rows")
    return measured


def measuring_notes(table: Table, measured: MeasuredBlocks) -> list[Note]:
    notes = [note for note in table.notes if note.code.endswith(("_row_skipped", "_rows_skipped"))]
    if skipped := table.rows - measured.rows:
        message = f"{skipped:,} of {table.rows:,} rows to measure on lack the target or an input, and were left out."
        notes.append(Note("rows_not_measured", message))
    if unseen := measured.unseen:
        message = f"{unseen:,} measured rows have a level unseen in training, and score at the average effect."
        notes.append(Note("unseen_levels", message))
    return notes
