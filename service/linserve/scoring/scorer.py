"""Each block of a table's rows, with the model's answers beside it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

import numpy as np
import polars as pl

from linserve.arrays import Matrix
from linserve.errors import Invalid, LinserveError, quoted
from linserve.model import Model
from linserve.model.prediction import PLAIN, Prediction, PredictOptions, check_options, predict
from linserve.options import Reading
from linserve.tables import inherited_reading
from linserve.tables.convert.inputs import InputBlock, InputReader
from linserve.tables.open import open_parts
from linserve.tables.read_options import UNSET
from linserve.tables.typed import fault_at
from linserve.terms.names import Names
from linserve.terms.notes import Note

# Probabilities and contributions can be many times wider than the rows they answer.
FIGURES_AT_A_TIME = 2**21


@contextmanager
def open_scorer(
    model: Model,
    data: Any,
    options: PredictOptions = PLAIN,
    reading: Reading = UNSET,
    unknown: Literal["error", "average"] = "error",
    error_column: str | None = None,
) -> Iterator["Scorer"]:
    """Reads `data`, a file as `open_source` takes it. A bad row is refused, unless there is an `error_column`."""
    check_options(model, options)
    with ExitStack() as stack:
        source = open_parts(data, inherited_reading(model.card.options, reading), stack)
        reader = InputReader(source, model.card.inputs, unknown == "average", faulty_rows=error_column is not None)
        yield Scorer(model, options, reader, error_column)


class Scorer:
    """`failed` and `notes` are complete once `frames` has been read."""

    def __init__(self, model: Model, options: PredictOptions, reader: InputReader, error_column: str | None) -> None:
        self._model, self._options, self._reader, self._error_column = model, options, reader, error_column
        self._renamed: dict[str, str] = {}
        self.rows = reader.rows
        self.failed = 0
        if error_column is not None and Names(reader.names).get(error_column):
            message = f"The table already has a column {quoted(error_column)}. Give error_column another name."
            raise Invalid(message, "invalid_option")

    @property
    def warnings(self) -> list[Note]:
        return self._reader.warnings

    @property
    def notes(self) -> list[Note]:
        renamed = [
            Note("column_renamed", f"The table has a column {quoted(name)}, so the new one is {quoted(free)}.", name)
            for name, free in self._renamed.items()
        ]
        return [*self._reader.notes, *self.warnings, *renamed]

    def check(self) -> None:
        """Refuse any bad row now, before a row is written where it cannot be taken back."""
        if self._error_column is None:
            for block in self._reader.blocks():
                for rows in self._spans(block):
                    self._answer(block, rows)

    def prediction(self) -> Prediction:
        """Every row's answer at once, in memory."""
        self.check()
        return predict(self._model, self._reader.cells(), self._options)

    def frames(self) -> Iterator[pl.DataFrame]:
        """The input's rows in order, as they were typed, and then the answers. There is at least one frame."""
        if not self.rows:
            nothing = predict(self._model, np.empty((0, len(self._model.card.inputs))), self._options)
            yield self._joined(pl.DataFrame(schema=dict.fromkeys(self._reader.names, pl.String)), nothing, {})
        for block, frame in self._reader.blocks_with_rows():
            for rows in self._spans(block):
                answer, faults = self._answer(block, rows)
                self.failed += len(faults)
                yield self._joined(frame.slice(rows.start, len(rows)), answer, faults)

    def _spans(self, block: InputBlock) -> list[range]:
        rows, inputs = block.cells.shape
        figures = (self._model.card.family.outputs + 1) * (
            1 + inputs * bool(self._options.explain or self._options.reasons)
        )
        step = max(1, FIGURES_AT_A_TIME // figures)
        return [range(start, min(start + step, rows)) for start in range(0, rows, step)]

    def _answer(self, block: InputBlock, rows: range) -> tuple[Prediction, dict[int, LinserveError]]:
        """The answers for the sound rows, and the fault of each other row by its index in `rows`."""
        cells = block.cells[rows.start : rows.stop]
        faults: dict[int, LinserveError] = {}

        def refuse(index: int, error: LinserveError) -> None:
            if self._error_column is None:
                raise error
            faults[index] = error

        for row in filter(rows.__contains__, block.faulty):
            refuse(row - rows.start, block.fault(row))
        try:
            return predict(self._model, _without(cells, faults), self._options), faults
        except Invalid:
            for index, error in self._unanswerable(cells, np.delete(np.arange(len(cells)), list(faults))):
                place = block.positions.place(rows.start + index)
                refuse(index, fault_at(place, error.message.partition(": ")[2], error.code, error.column))
        return predict(self._model, _without(cells, faults), self._options), faults

    def _unanswerable(self, cells: Matrix, indices: np.ndarray) -> Iterator[tuple[int, Invalid]]:
        """The rows that read well but have no finite answer, in order, found by halving."""
        try:
            predict(self._model, cells[indices], self._options)
        except Invalid as error:
            if len(indices) == 1:
                yield int(indices[0]), error
            else:
                for half in np.array_split(indices, 2):
                    yield from self._unanswerable(cells, half)

    def _joined(self, frame: pl.DataFrame, answer: Prediction, faults: Mapping[int, LinserveError]) -> pl.DataFrame:
        taken = [*frame.columns, *filter(None, [self._error_column])]
        columns = {name: self._series(name, values) for name, values in answer.columns(self._model).items()}
        answers = pl.DataFrame(dict(zip(self._free_names(list(columns), taken), columns.values(), strict=True)))
        if faults:
            sound = ~np.isin(np.arange(frame.height), list(faults))
            position = pl.Series(np.cumsum(sound) - 1).set(pl.Series(~sound), None)
            answers = answers.select(pl.all().gather(position))
        if self._error_column is not None:
            messages = [str(faults[index]) if index in faults else None for index in range(frame.height)]
            answers = answers.hstack([pl.Series(self._error_column, messages, pl.String)])
        return frame.hstack(answers)

    def _series(self, name: str, values: np.ndarray) -> pl.Series:
        if values.dtype.kind != "O":
            return pl.Series(values)
        if name != "prediction":
            return pl.Series(values.tolist(), dtype=pl.String)
        return pl.Series(values.tolist(), dtype=pl.Series(self._model.labels.tolist(), strict=False).dtype)

    def _free_names(self, names: Sequence[str], taken: Sequence[str]) -> Iterator[str]:
        known = Names(taken)
        for name in names:
            free, number = name, 1
            while known.get(free) or (free != name and free in names):
                number += 1
                free = self._renamed[name] = f"{name}_{number}"
            yield free


def _without(cells: Matrix, faults: Mapping[int, LinserveError]) -> Matrix:
    return np.delete(cells, list(faults), axis=0) if faults else cells
