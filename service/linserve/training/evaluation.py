"""Measure a fitted model on a labelled table."""

from collections.abc import Sequence
from typing import Any

import msgspec

from linserve.errors import Invalid, quoted
from linserve.model import Model
from linserve.options import Reading
from linserve.tables import bound_to, carried_reading, open_source
from linserve.tables.table import Expected, Source, Table
from linserve.terms.inputs import Input
from linserve.terms.levels import BOOLEAN_LEVELS
from linserve.terms.names import Names
from linserve.terms.notes import Note
from linserve.training.design.rows import LabelledRowReader, Target, located
from linserve.training.mapping import Mapper, ThreadMapper
from linserve.training.progress import unreported
from linserve.training.validation.metrics import MeasuredBlocks, Measurer


class Evaluation(msgspec.Struct, frozen=True):
    """`rows` counts those that were measured."""

    model: str
    version: int | None
    rows: int
    metrics: dict[str, Any]
    notes: list[Note]


def evaluate_model(model: Model, data: Any, reading: Reading) -> Evaluation:
    card = model.card
    data = bound_to(data, card.inputs, card.target)
    with open_source(data, carried_reading(card.options, reading)) as source, ThreadMapper(unreported) as mapper:
        table, reader = read_labelled(source, card.inputs, Target.of(card), card.options.get("weights"))
        measured = measure_table(table, Measurer(reader, model.predictor), mapper)
    metrics = card.family.test_metrics(measured.blocks, centred=card.options.get("intercept") != 0)
    return Evaluation(card.name, card.version, measured.rows, metrics, measuring_notes(table, measured))


def read_labelled(
    source: Source, inputs: Sequence[Input], target: Target, weights: str | None
) -> tuple[Table, LabelledRowReader]:
    """The columns that a model needs, typed as it types them. Rows are weighted if the table has the weights."""
    names = Names(source.names, "missing_column")
    types: dict[str, Expected] = {names.require(column.name, "an input of the model"): column for column in inputs}
    target_name = names.require(target.name, "the model's target")
    types[target_name] = target.input.type
    if weights := weights and names.get(weights):
        types[weights] = "number"
    # Levels stay as typed here, because they are matched to the model's own afterwards.
    words = [c for c in (*inputs, target.input) if c.type == "category" and not set(c.levels) <= set(BOOLEAN_LEVELS)]
    as_typed = [names.require(column.name, "an input of the model") for column in words]
    table = source.read(list(types), types=types, as_typed=as_typed, target=target_name)
    return table, LabelledRowReader(table, inputs, target, weights)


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
