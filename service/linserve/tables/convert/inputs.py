"""A table read as a fitted model's inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np
import polars as pl
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.errors import Invalid, LinserveError, listed, quoted, suggestion
from linserve.tables.convert.markers import STANDARD
from linserve.tables.convert.pieces import REFUSED, complaint, figures, is_nested, levels, text_at
from linserve.tables.convert.units import PERCENT
from linserve.tables.formats.parts import ColumnRequest, Piece, Positions, columns_of
from linserve.tables.formats.values import series_of_values
from linserve.tables.infer.forms import form_warnings
from linserve.tables.infer.survey import KeptChunk, per_part
from linserve.tables.source import PartSource
from linserve.tables.typed import fault_at
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import BOOLEAN_LEVELS, LevelMatcher
from linserve.terms.names import Names
from linserve.terms.notes import Note

LISTED_LEVELS = 10
# Working out a cause and a remedy takes a millisecond, so past this many in a block a bad cell is only named.
EXPLAINED_CELLS = 100
CODES = {"number": "not_a_number", "date": "not_a_date", "category": "unknown_category"}


class InputBlock(NamedTuple):
    """Consecutive rows as a model's cells.

    `faulty` lists the rows whose cells must not be used, in order, and `fault` explains one of them.
    """

    cells: Matrix
    positions: Positions
    faulty: Sequence[int]
    fault: Callable[[int], LinserveError]


class InputReader:
    """Surveys the whole table when made, so that a column is read one way throughout.

    With `average`, an unknown level becomes UNSEEN and is listed in `warnings`. With `faulty_rows`, a row of the
    wrong length is a fault of its block, and not of the table. A table with a `target` among its `inputs` loses its
    totals, as in training. A card has no unit for its target, so that column may have any.
    """

    def __init__(
        self,
        source: PartSource,
        inputs: Sequence[Input],
        average: bool,
        faulty_rows: bool = False,
        *,
        target: str | None = None,
    ) -> None:
        self._source, self._inputs, self._average = source, inputs, average
        # A row of bare separators is padding, unless the model can score it.
        empty_rows = bool(inputs) and all(column.imputed for column in inputs)
        names = [column.name for column in inputs]
        self._wanted = ColumnRequest(
            names, predicting=True, keeps_totals=target is None, empty_rows=empty_rows, faulty_rows=faulty_rows
        )
        types = {c.name: c.type if c.name == target and c.type == "number" else c for c in inputs}
        self._survey, self._forms = source.surveyed(self._wanted, types)
        if target is not None and self._forms[target].unit == PERCENT and not _knows_percent(source, inputs):
            # 25% could be 25 or 0.25. Without the unit, such a cell is refused.
            self._forms[target] = replace(self._forms[target], unit=None)
        self._matchers = {column.name: LevelMatcher(column.levels) for column in inputs if column.type == "category"}
        self._unseen: dict[str, dict[str, None]] = {}
        self.names = source.all_names
        self.rows = self._survey.rows
        skipped = {note.code: note for note in reversed(self._survey.notes) if _skips_rows(note)}
        self.notes = [note for note in self._survey.notes if note.code not in skipped]
        self._warnings = list(skipped.values())
        for column in inputs:
            form = self._forms[column.name]
            self._warnings += form_warnings(replace(column, unit=form.unit) if column.name == target else column, form)

    @property
    def warnings(self) -> list[Note]:
        """Complete once the blocks have been read."""
        advice = "has levels that the model has not seen, scored at the average effect, such as"
        unseen = [Note("unknown_category", f"{quoted(n)} {advice} {listed(t)}.", n) for n, t in self._unseen.items()]
        return [*self._warnings, *unseen]

    def blocks(self) -> Iterator[InputBlock]:
        return map(self._block, self._survey.chunks)

    def cells(self) -> Matrix:
        """Every row's cells at once. The first fault is raised."""
        blocks = []
        for block in self.blocks():
            if block.faulty:
                raise block.fault(block.faulty[0])
            blocks.append(block.cells)
        if not blocks:
            raise Invalid("There are no rows to predict. Give a header and at least one row.", "no_rows")
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)

    def blocks_with_rows(self) -> Iterator[tuple[InputBlock, pl.DataFrame]]:
        """Each block, and its rows read again with all their columns as the source has them."""
        for block, frame in zip_longest(self.blocks(), self._frames()):
            if block is None or frame is None or frame.height != len(block.cells):
                raise Invalid("The table changed while it was being read. Try again.", "unreadable_file")
            yield block, frame

    def _frames(self) -> Iterator[pl.DataFrame]:
        """Several parts take the first one's order and spelling, and a column whose types differ becomes text."""
        readers = [partial(part.frames, wanted) for part, _, wanted in per_part(self._source.parts, self._wanted)]
        if len(readers) == 1:
            yield from readers[0]()
            return
        names = Names(self.names)
        schema: dict[str, set[pl.DataType]] = {name: set() for name in self.names}
        for series in (series for read in readers for frame in islice(read(), 1) for series in frame):
            schema[names.require(series.name, "")].add(series.dtype)
        types = {name: kinds.pop() if len(kinds) == 1 else pl.String() for name, kinds in schema.items()}
        for frame in (frame for read in readers for frame in read()):
            own = {names.require(name, ""): series for name, series in columns_of(frame).items()}
            blank = pl.Series([None]).clear(frame.height)
            yield pl.DataFrame({name: _as_type(own.get(name, blank), dtype) for name, dtype in types.items()})

    def _block(self, chunk: KeptChunk) -> InputBlock:
        pieces = {name: kept.fetch() for name, kept in chunk.pieces.items()}
        cells = np.empty((chunk.rows, len(self._inputs)), order="F")
        for index, column in enumerate(self._inputs):
            cells[:, index] = self._cells(column, pieces[column.name])
        bad = ~np.isfinite(cells)
        faulty = np.zeros(chunk.rows, bool)
        if bad.any():
            bad &= ~(np.isnan(cells) & [column.imputed for column in self._inputs])
            faulty |= bad.any(axis=1)
        if chunk.faults:
            faulty |= np.isin(chunk.positions.numbers, list(chunk.faults))
        fault = partial(self._fault, chunk, pieces, cells, bad, {})
        return InputBlock(cells, chunk.positions, np.flatnonzero(faulty).tolist(), fault)

    def _cells(self, column: Input, piece: Piece) -> Vector:
        markers = self._source.markers.of(column.name)
        if column.type == "category":
            return levels(piece, partial(self._code, column), markers)
        return figures(piece, self._forms[column.name], markers, self._source.formats)

    def _code(self, column: Input, text: str) -> float:
        if (code := self._matchers[column.name].code(text)) is not None:
            return code
        if column.levels == BOOLEAN_LEVELS and text.lower() in STANDARD:
            return np.nan
        if not self._average:
            return REFUSED
        if len(unseen := self._unseen.setdefault(column.name, {})) < LISTED_LEVELS:
            unseen[text] = None
        return UNSEEN

    def _fault(
        self,
        chunk: KeptChunk,
        pieces: Mapping[str, Piece],
        cells: Matrix,
        bad: np.ndarray,
        explained: dict[tuple[int, str], tuple[str, str]],
        row: int,
    ) -> LinserveError:
        if (whole_row := chunk.faults.get(int(chunk.positions.numbers[row]))) is not None:
            return whole_row
        index = int(bad[row].argmax())
        column, piece = self._inputs[index], pieces[self._inputs[index].name]
        key = (index, text_at(piece, row))
        if key not in explained and len(explained) < EXPLAINED_CELLS:
            explained[key] = self._complaint(column, piece, row, bool(np.isnan(cells[row, index])))
        message, code = explained.get(key) or (f"is {quoted(key[1])}, which the model cannot use.", CODES[column.type])
        return fault_at(chunk.positions.place(row), f"{quoted(column.name)} {message}", code, column.name)

    def _complaint(self, column: Input, piece: Piece, row: int, missing: bool) -> tuple[str, str]:
        text = text_at(piece, row)
        if missing:
            arrived = f"is {quoted(text)}, which means missing" if text else "is missing"
            return (
                f"{arrived}, and the model needs a value. Fill it in, or train with missing set to impute.",
                "missing_value",
            )
        if column.type == "category" and not is_nested(piece, row):
            advice = f"{suggestion(text, column.levels)} Set unknown to average to score it at the average effect."
            return f"is {quoted(text)}, a level that the model has not seen. {advice}", "unknown_category"
        return complaint(piece, row, self._forms[column.name], self._source.formats)


def _knows_percent(source: PartSource, inputs: Sequence[Input]) -> bool:
    """Whether a target's percentages have a known scale. A card's `percent` may have come from an input alone."""
    is_from_input = any(column.unit == PERCENT for column in inputs)
    return bool(source.reading.percent or (source.reading.usual_percent and not is_from_input))


def _skips_rows(note: Note) -> bool:
    """Whether rows of the table have no prediction."""
    return note.code.endswith(("_row_skipped", "_rows_skipped")) and note.code != "title_rows_skipped"


def _as_type(series: pl.Series, dtype: pl.DataType) -> pl.Series:
    castable = series.dtype == dtype or not (series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Duration))
    return series.cast(dtype) if castable else series_of_values(series.to_list())
