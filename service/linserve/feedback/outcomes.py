"""Reading a table of outcomes: ids with what really happened, or whole labelled rows."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from xxhash import xxh3_64

from linserve.arrays import Mask, Matrix, Vector
from linserve.errors import Invalid, listed, quoted
from linserve.feedback.archive import Archive, times_column
from linserve.feedback.batches import AnsweredRows, VersionSummary
from linserve.feedback.ids import ID_COLUMN, ID_RULE, checked_ids, described_id, id_text
from linserve.feedback.options import FeedbackOptions, Receipt
from linserve.feedback.records import TRAINED_ON, records_of, values_of
from linserve.model import Model
from linserve.model.prediction import predict
from linserve.model.reading.values import described
from linserve.store.traffic import DAY, ERASURES, OUTCOMES, RECORDS
from linserve.tables import Records, inherited_reading
from linserve.tables.convert.inputs import InputBlock, InputReader
from linserve.tables.formats.parts import columns_of
from linserve.tables.open import open_parts
from linserve.tables.source import PartSource
from linserve.tables.typed import fault_at
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note
from linserve.training.comparison.overlap import overlap
from linserve.training.comparison.row_hashes import RowHasher
from linserve.training.design.faults import RowFault
from linserve.training.design.target import Target

ACTUAL = "actual"
# The square of a larger one, summed over rows, would overflow in the live error and in a retrain.
LARGEST_OUTCOME = 1e150


class OutcomeRows(NamedTuple):
    """The rows of a block that have an outcome, which the family encodes as `y`. `batch` is set for labelled rows."""

    ids: list[str]
    actual: pl.Series
    y: Vector
    batch: AnsweredRows | None


def table_of(model: Model, ids: Any, actuals: Any, instances: Any, options: FeedbackOptions) -> Records:
    """Arrays with an entry per row, as a table. `instances` are rows as /predict takes them, so they may hold ids."""
    given = {"actuals": actuals, "ids": ids, "instances": instances}
    arrays = {name: _as_list(name, value) for name, value in given.items() if value is not None}
    if "actuals" not in arrays or len(arrays) == 1:
        raise Invalid('Give ids and actuals, as in {"ids": ["a", "b"], "actuals": [1.5, 2]}.', "missing_data")
    for name, values in arrays.items():
        if len(values) != len(arrays["actuals"]):
            message = f"There are {len(values):,} {name} for {len(arrays['actuals']):,} actuals. Give one for each."
            raise Invalid(message, "wrong_length")
    columns: dict[str, Sequence[Any]] = {model.card.target: arrays["actuals"]}
    if instances is not None:
        columns |= zip(model.reader.names, zip(*model.reader.ordered(arrays["instances"]), strict=True), strict=False)
        id_column = (options.id_column or _default_id_column(model)) if ids is None else None
        for name in filter(None, (id_column, options.time_column)):
            if Names(columns).get(name) is None and (found := _values_in(arrays["instances"], name)):
                columns[name] = found
    if ids is not None:
        columns[_default_id_column(model)] = checked_ids(arrays["ids"])
    return Records({name: list(values) for name, values in columns.items()})


@contextmanager
def open_outcomes(model: Model, data: Any, options: FeedbackOptions) -> Iterator["OutcomeTable"]:
    """A table whose every row has been checked. A date or number in it means what it would in training."""
    with ExitStack() as stack:
        yield OutcomeTable(model, open_parts(data, inherited_reading(model.card.options, options), stack), options)


class OutcomeTable:
    """A table of outcomes that is ready to be stored."""

    def __init__(self, model: Model, source: PartSource, options: FeedbackOptions) -> None:
        self._model, self._target = model, Target.of(model.card)
        names = Names(source.names, "missing_column")
        lacking = [column.name for column in model.card.inputs if names.get(column.name) is None]
        self._id = _id_column(model, names, options, lacking)
        self._inputs = () if lacking or not (model.card.inputs or self._id is None) else model.card.inputs
        self._is_labelled = bool(self._inputs) or self._id is None
        actual = options.actual_column or names.get(model.card.target) or names.get(ACTUAL) or model.card.target
        actual = names.require(actual, "the outcomes; name another in actual_column")
        self._actual = msgspec.structs.replace(self._target.input, name=actual, imputed=True)
        if options.time_column and not self._is_labelled:
            message = f"time_column applies only to labelled rows, and the table lacks {listed(lacking)}."
            raise Invalid(f"{message} An outcome by id has the time of its record.", "inapplicable_option")
        self._time = None if options.time_column is None else names.require(options.time_column, "time_column")
        columns = [*self._inputs, self._actual]
        if self._time and Names(column.name for column in columns).get(self._time) is None:
            columns.append(Input(self._time, "date", imputed=True))
        self._columns = {names.require(column.name, ""): (at, column) for at, column in enumerate(columns)}
        if self._time and self._columns[self._time][1].type != "date":
            raise Invalid(f"time_column is {quoted(self._time)}, which the model does not read as dates.", "not_a_date")
        self._reader = InputReader(source, columns, average=True, target=actual)
        self._fingerprint = self._hash_of_values() if self._id is None else ""
        self._accepted = sum(len(rows.ids) for rows in self._rows(0))
        if not self._accepted:
            raise Invalid(f"No row of the table has an outcome in {quoted(actual)}.", "no_rows")

    def store_in(self, archive: Archive) -> Receipt:
        """Each block is a microsecond later than the one before, so that the last outcome for an id counts."""
        card, first = self._model.card, archive.next_time(OUTCOMES, ERASURES)
        is_trained, start = np.zeros(self._accepted, bool), 0
        if self._is_labelled:
            archive.write_summary(VersionSummary.of(self._model))
            is_trained = self._training_rows(archive.store.with_training_rows(self._model))
        hashes, repeated = [], []
        for time, rows in enumerate(self._rows(first), first):
            ids = pl.Series(rows.ids, dtype=pl.String)
            is_last, own = ids.is_last_distinct(), pl.Series(is_trained[start : (start := start + len(ids))])
            if rows.batch:
                source = pl.when(own).then(pl.lit(TRAINED_ON)).otherwise("source")
                records = records_of(rows.batch, time).with_columns(source=source)
                archive.write(RECORDS, records.filter(is_last), rows.batch.summary.version)
            columns = {"id": ids, ACTUAL: rows.actual, "received": times_column(np.full(len(ids), time))}
            archive.write(OUTCOMES, pl.DataFrame(columns).filter(is_last))
            hashes.append(ids.hash())
            repeated += ids.filter(~is_last).head(1).to_list()
        replaced = self._accepted - pl.concat(hashes).n_unique()
        notes = self._notes(archive, int(is_trained.sum()), replaced, repeated)
        return Receipt(card.name, self._accepted, card.version if self._is_labelled else None, notes)

    def _notes(self, archive: Archive, trained: int, replaced: int, repeated: Sequence[str]) -> list[Note]:
        """`replaced` rows have an id that a later row has too, and `repeated` are some of those ids."""
        card, notes = self._model.card, [*self._reader.notes, *self._reader.warnings]
        if blank := self._reader.rows - self._accepted:
            message = f"{blank:,} of {self._reader.rows:,} rows have no outcome, and were left out."
            notes.append(Note("rows_without_outcome", message, self._actual.name))
        if replaced:
            example = f", such as {quoted(repeated[0])}" if repeated else ""
            message = (
                f"{replaced:,} of {self._accepted:,} rows do not count, because a later row has the same id{example}. "
                "If they are different cases, give each an id of its own."
            )
            notes.append(Note("repeated_ids", message, self._id))
        if trained:
            message = (
                f"{trained:,} of {self._accepted:,} rows are, or may be, among those that {card.reference} was trained "
                "on. They are stored, but left out of its live error."
            )
            notes.append(Note("trained_rows_skipped", message))
        if not (self._is_labelled or archive.files.recording.keep_days):
            message = (
                f"{card.name} has never been recorded, so these outcomes have no predictions to meet. "
                f"Run `linserve record {card.name}`, or send the rows with their inputs."
            )
            notes.append(Note("not_recorded", message))
        return notes

    def _training_rows(self, model: Model) -> Mask:
        """Which of the labelled rows the version was trained on. Only the whole table can tell that from chance."""
        hasher = RowHasher.of(model)
        columns = [self._inputs.index(column) for column in hasher.inputs]
        hashes = [hasher(rows.batch.cells[:, columns], rows.y) for rows in self._rows(0) if rows.batch]
        return overlap(model, np.concatenate(hashes), None).trained

    def _hash_of_values(self) -> str:
        """Levels count by their text and columns by their name, since codes and order change with the version."""
        digests = {name: xxh3_64() for name in sorted(self._columns, key=fold)}
        for block, frame in self._reader.blocks_with_rows():
            texts = _columns_by_name(frame)
            for name, (at, column) in self._columns.items():
                cells = block.cells[:, at]
                if column.type == "category":
                    levels = values_of(column, cells, _unseen_levels(cells, texts[name])).fill_null("")
                    digests[name].update((levels + "\0").str.join().item().encode())
                else:
                    digests[name].update(cells.tobytes())
        return xxh3_64(b"".join(digest.digest() for digest in digests.values())).hexdigest()

    def _rows(self, time: int) -> Iterator[OutcomeRows]:
        start = 0
        for block, frame in self._reader.blocks_with_rows():
            actual = block.cells[:, len(self._inputs)]
            kept = np.flatnonzero(~np.isnan(actual))
            for row in np.intersect1d(np.array(block.faulty, int), kept)[:1]:
                raise block.fault(int(row))
            for row in np.flatnonzero(np.abs(actual) > LARGEST_OUTCOME)[:1]:
                problem = f"{quoted(self._actual.name)} is {actual[row]:g}, which is too large to square and sum."
                problem += " Fix the cell, or leave it blank."
                raise fault_at(block.positions.place(row), problem, "overflow", self._actual.name)
            if len(kept):
                try:
                    y = self._target.encode(actual[kept], kept)
                except RowFault as fault:
                    row, problem, code, _ = fault.args
                    raise fault_at(block.positions.place(row), problem, code, self._actual.name) from None
                texts = {name: series.gather(kept) for name, series in _columns_by_name(frame).items()}
                ids = self._ids(block, kept, texts, start)
                batch = self._scored(block, kept, texts, ids, time) if self._is_labelled else None
                yield OutcomeRows(ids, values_of(self._actual, actual[kept]), y, batch)
            start += frame.height

    def _ids(self, block: InputBlock, kept: Any, texts: Mapping[str, pl.Series], start: int) -> list[str]:
        """Rows without ids are named after the whole table, so that they count once if it is sent again."""
        if self._id is None:
            return [f"{self._fingerprint}-{row}" for row in (kept + start).tolist()]
        values = texts[self._id].to_list()
        ids: list[Any] = list(map(id_text, values))
        if None in ids:
            value = values[index := ids.index(None)]
            arrived = "missing" if value is None else described_id(value)
            problem = f"{quoted(self._id)} is {arrived}. An id is {ID_RULE}."
            if value is None and start + kept[index] + 1 == self._reader.rows:
                problem += " If this last row holds totals, remove it."
            raise fault_at(block.positions.place(kept[index]), problem, "invalid_ids", self._id)
        return ids

    def _scored(
        self, block: InputBlock, kept: Any, texts: Mapping[str, pl.Series], ids: list[str], time: int
    ) -> AnsweredRows:
        cells: Matrix = block.cells[kept, : len(self._inputs)]
        try:
            answer = predict(self._model, cells)
        except Invalid as error:
            place = block.positions.place(kept[error.row or 0])
            raise fault_at(place, error.message.partition(": ")[2], error.code, error.column) from None
        times = np.full(len(kept), time)
        if self._time:
            at = self._columns[self._time][0]
            days = block.cells[kept, at]
            if at >= len(self._inputs) and np.isnan(days).any():
                problem = f"{quoted(self._time)} is missing, but time_column needs a date in every row. Fill it in."
                raise fault_at(
                    block.positions.place(kept[np.isnan(days).argmax()]), problem, "missing_value", self._time
                )
            times = np.where(np.isnan(days), time, np.round(days * DAY)).astype(np.int64)
        unseen = {}
        for name, (at, column) in self._columns.items():
            if column.type == "category" and at < len(self._inputs):
                unseen[column.name] = _unseen_levels(cells[:, at], texts[name])
        summary, predictions = VersionSummary.of(self._model), answer.predictions.tolist()
        return AnsweredRows(summary, self._inputs, ids, times, cells, predictions, answer.scores, unseen)


def _columns_by_name(frame: pl.DataFrame) -> dict[str, pl.Series]:
    return {name.strip(): series for name, series in columns_of(frame).items()}


def _unseen_levels(cells: Vector, texts: pl.Series) -> dict[int, str]:
    rows = np.flatnonzero(cells == UNSEEN)
    levels = texts.gather(rows).cast(pl.String).str.strip_chars()
    return dict(zip(rows.tolist(), levels.to_list(), strict=True))


def _default_id_column(model: Model) -> str:
    """A column that the model itself uses cannot name its rows."""
    taken = Names([*model.reader.names, model.card.target])
    return "row_id" if taken.get(ID_COLUMN) else ID_COLUMN


def _id_column(model: Model, names: Names, options: FeedbackOptions, lacking: Sequence[str]) -> str | None:
    if options.id_column:
        return names.require(options.id_column, "id_column")
    default = _default_id_column(model)
    if (found := names.get(default) or names.get("ids")) or not lacking:
        return found
    message = (
        f"The table has no column {quoted(default)}. Name the column of ids in id_column, "
        f"or send labelled rows with every input: it lacks {listed(lacking)}."
    )
    raise Invalid(message, "missing_column", column=default)


def _values_in(rows: Sequence[Any], name: str) -> list[Any] | None:
    """A column of the rows that are objects, or None if no row has it."""
    keys = {key for row in rows if isinstance(row, Mapping) for key in row}
    if not (spellings := [key for key in keys if fold(str(key)) == fold(name)]):
        return None
    return [next((row[key] for key in spellings if isinstance(row, Mapping) and key in row), None) for row in rows]


def _as_list(name: str, values: Any) -> list[Any]:
    """A sequence, a numpy array or a series as a list, or a data frame as its rows."""
    if hasattr(values, "columns"):
        columns = {column: _as_list(name, values[column]) for column in values.columns}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    plain = values.to_list() if hasattr(values, "to_list") else values.tolist() if hasattr(values, "tolist") else values
    if not isinstance(plain, list | tuple | range):
        raise Invalid(f"{name} is {described(values)}, but it must be an array with an entry per row.", "invalid_data")
    return list(plain)
