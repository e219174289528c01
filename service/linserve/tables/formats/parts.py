"""What every file format gives: chunks of rows, whose columns are not typed yet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.errors import LinserveError
from linserve.options import Reading
from linserve.tables.convert.markers import Markers
from linserve.tables.formats.header import Header
from linserve.tables.table import Place
from linserve.terms.notes import Note

NO_TEXT = -1
# The fields of `ColumnRequest` that hold some of its names.
SETS_OF_NAMES = ("verbatim", "numbers", "dates", "stored")
# Up to this many cells, a Python dictionary is done before a call to polars has started.
FEW_CELLS = 2000
Kind = Literal["number", "point", "comma", "date", "duration", "category", "nested"]


@dataclass(frozen=True, eq=False)
class Piece:
    """One column of a chunk. A cell is a typed value, or text, or neither and so blank.

    `values` is NaN where a cell is not typed. `codes` index `texts`, or are `NO_TEXT`. `kind` says what the
    values are ("point" and "comma" are numbers written with that decimal mark), or that the source declared a
    category, or that there are lists or objects, whose values are infinite. `texts` are trimmed.
    """

    values: Vector | None = None
    codes: NDArray[Any] | None = None
    texts: Sequence[str] = ()
    kind: Kind = "number"

    def typed(self, markers: Markers) -> Vector | None:
        """`values`, without the numbers or dates that the user lists as missing."""
        if self.values is None:
            return None
        return markers.cleared_dates(self.values) if self.kind == "date" else markers.cleared(self.values)


class Positions(NamedTuple):
    """Where a chunk's rows are: lines of a text file and rows of a sheet count from 1, other rows from 0."""

    label: str
    numbers: range | NDArray[Any]
    unit: Literal["line", "sheet row", "row"] = "row"

    def place(self, index: int) -> Place:
        number = int(self.numbers[index])
        text = f"{self.label} {self.unit.removeprefix('sheet ')} {number}".lstrip()
        return Place(text, row=number) if self.unit == "row" else Place(text, line=number)


@dataclass(frozen=True)
class Chunk:
    """`faults` holds, by line, the rows that have the wrong number of cells."""

    positions: Positions
    pieces: Mapping[str, Piece]
    faults: Mapping[int, LinserveError] = field(default_factory=dict)
    notes: Sequence[Note] = ()

    @property
    def rows(self) -> int:
        return len(self.positions.numbers)


class ColumnRequest(NamedTuple):
    """The columns to read, in a part's own spelling.

    `verbatim` columns keep their text, and `numbers` and `dates` are known to hold those. With `keeps_totals`, totals
    are skipped only if the options or the model say so. `empty_rows` keeps rows of bare separators, and `faulty_rows`
    those of a wrong length.
    A worksheet gives its `stored` columns without their number formats: 0.25 for 25%, and a time as a date.
    """

    names: Sequence[str]
    verbatim: Collection[str] = ()
    numbers: Collection[str] = ()
    dates: Collection[str] = ()
    digits_may_be_dates: bool = False
    predicting: bool = False
    keeps_totals: bool = False
    empty_rows: bool = False
    faulty_rows: bool = False
    stored: Collection[str] = ()

    def without(self, names: Collection[str]) -> "ColumnRequest":
        sets: dict[str, Any] = {each: set(getattr(self, each)).difference(names) for each in SETS_OF_NAMES}
        return self._replace(names=[name for name in self.names if name not in names], **sets)


class Heading(Protocol):
    """What opening a file or frame tells, before its rows are read."""

    @property
    def label(self) -> str: ...

    @property
    def header(self) -> Header: ...

    @property
    def reading(self) -> Reading:
        """The separator, encoding and sheet that were used. Like the notes, it is quickest once the rows are read."""


class Part(Heading, Protocol):
    """One file or frame. It can be read many times, and gives the same rows each time."""

    @property
    def notes(self) -> Sequence[Note]: ...

    def chunks(self, wanted: ColumnRequest) -> Iterator[Chunk]: ...

    def frames(self, wanted: ColumnRequest) -> Iterator[pl.DataFrame]:
        """The rows that `chunks` gives, with every column as the source has it."""


def columns_of(frame: pl.DataFrame) -> dict[str, pl.Series]:
    """Each column by its name. One that polars would take for a pattern, such as * or ^a$, does not carry it."""
    named = zip(frame.columns, frame.get_columns(), strict=True)
    return {name: series.alias("") if name.startswith(("*", "^")) else series for name, series in named}


def text_piece(texts: pl.Series, values: Vector | None = None, kind: Kind = "number") -> Piece:
    """The cells that `values` leaves untyped are `texts`. Repeated text is held, and so parsed, once."""
    if values is None:
        codes, distinct = _coded(texts)
        return Piece(None, codes, distinct, kind) if distinct else Piece(np.full(len(texts), np.nan), kind=kind)
    untyped = np.flatnonzero(np.isnan(values))
    some, distinct = _coded(texts.gather(untyped)) if len(untyped) else (untyped, [])
    if not distinct:
        return Piece(values, kind=kind)
    codes = np.full(len(values), NO_TEXT, np.int32)
    codes[untyped] = some
    return Piece(values, codes, distinct, kind)


def _coded(texts: pl.Series) -> tuple[NDArray[np.int32], list[str]]:
    if len(texts) <= FEW_CELLS:
        cells = texts.to_list()
        index = {text: code for code, text in enumerate(dict.fromkeys([None, *cells]), NO_TEXT)}
        codes, distinct = np.fromiter(map(index.__getitem__, cells), np.int32, len(cells)), list(index)[1:]
    elif texts.gather_every(len(texts) // FEW_CELLS).n_unique() > 0.95 * FEW_CELLS and len(texts) > 10 * FEW_CELLS:
        present = texts.is_not_null().to_numpy()
        codes = np.where(present, np.cumsum(present, dtype=np.int32) - 1, np.int32(NO_TEXT))
        distinct = texts.drop_nulls().to_list()
    else:
        dictionary = pl.Categories.random()
        coded = texts.cast(pl.Categorical(dictionary))
        physical = coded.to_physical().cast(pl.Int32)
        codes = (physical.fill_null(NO_TEXT) if physical.has_nulls() else physical).to_numpy()
        distinct = dictionary.to_series().to_list()
    return codes, [(text or "").strip() for text in distinct]
