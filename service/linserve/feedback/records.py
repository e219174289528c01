"""The columns of a record: `id`, `time`, `version`, `input_NAME`, `prediction`, the scores and probabilities."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from linserve.arrays import Matrix, Vector
from linserve.feedback.archive import Archive, times_column
from linserve.feedback.batches import AnsweredRows
from linserve.store.traffic import DAY, RECORDS
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import UNSEEN_LEVEL, spelled

INPUT, SCORE = "input_", "score_"
# Where a record came from: a served prediction, a labelled row that was scored when it arrived, or such a row that
# its version had been trained on.
PREDICTED, LABELLED, TRAINED_ON = "predict", "feedback", "training"


def write_batch(archive: Archive, batch: AnsweredRows, token: str) -> None:
    archive.write_summary(batch.summary)
    archive.write(RECORDS, records_of(batch), batch.summary.version, token)


def records_of(batch: AnsweredRows, labelled_at: int | None = None) -> pl.DataFrame:
    summary, rows = batch.summary, len(batch.ids)
    classes = summary.classes or []
    labels = pl.Series(classes, strict=False) if classes else None
    columns = {
        "id": pl.Series(batch.ids, dtype=pl.String),
        "time": times_column(batch.times),
        "version": pl.Series(np.full(rows, summary.version, np.int32)),
    }
    for column, cells in zip(batch.inputs, batch.cells.T, strict=True):
        columns[INPUT + column.name] = values_of(column, cells, batch.unseen.get(column.name))
    columns["prediction"] = pl.Series(batch.predictions, dtype=pl.Float64 if labels is None else labels.dtype)
    _, probabilities = summary.family.predict(batch.scores, np.arange(len(classes)), None)
    if probabilities is not None:
        columns |= {f"probability_{spelled(c)}": pl.Series(p) for c, p in zip(classes, probabilities.T, strict=True)}
    columns |= {f"{SCORE}{output}": pl.Series(scores) for output, scores in enumerate(batch.scores.T)}
    columns["source"] = pl.repeat(PREDICTED if labelled_at is None else LABELLED, rows, eager=True)
    columns["received"] = columns["time"] if labelled_at is None else times_column(np.full(rows, labelled_at))
    return pl.DataFrame(columns)


def values_of(column: Input, cells: Vector, unseen: Mapping[int, str] | None = None) -> pl.Series:
    """Cells as numbers, dates or the text of levels, with null for a gap."""
    if column.type == "number":
        return pl.Series(cells, nan_to_null=True)
    if column.type == "date":
        return pl.Series(np.round(cells * DAY), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
    codes = pl.Series(np.where(cells == UNSEEN, len(column.levels), cells), nan_to_null=True).cast(pl.UInt32)
    texts = pl.Series([*column.levels, UNSEEN_LEVEL]).gather(codes)
    return texts.scatter(list(unseen), list(unseen.values())) if unseen else texts


def scores_of(records: pl.DataFrame) -> Matrix:
    return np.column_stack([series.to_numpy() for series in records if series.name.startswith(SCORE)])


def inputs_of(records: pl.DataFrame) -> pl.DataFrame:
    """The inputs under their own names: a table that any version can predict from."""
    inputs = (series for series in records if series.name.startswith(INPUT))
    return pl.DataFrame({series.name.removeprefix(INPUT): series for series in inputs})
