"""What every file format gives: chunks of rows, whose columns are not typed yet."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.errors import LinserveError
from linserve.features.inputs import Vector
from linserve.features.notes import Note
from linserve.options import Reading
from linserve.tables.header import Header
from linserve.tables.table import Place

NO_TEXT = -1
Kind = Literal["number", "decimal", "date", "category", "nested"]


@dataclass(frozen=True, eq=False)
class Piece:
    """One column of a chunk. A cell is a typed value, or text, or neither and so blank.

    `values` is NaN where a cell is not typed. `codes` index `texts`, or are `NO_TEXT`. `kind` says what the
    values are ("decimal" for numbers written with a decimal point), or that the source declared a category, or that
    it holds lists or objects.
    """

    values: Vector | None = None
    codes: NDArray[Any] | None = None
    texts: pl.Series | None = None
    kind: Kind = "number"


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


class Wanted(NamedTuple):
    """The columns to read, in a part's own spelling.

    `verbatim` columns keep their text, and `numbers` are known to hold numbers. When `predicting`, a totals row
    is a row like any other. `empty_rows` keeps rows of bare separators, and `faulty_rows` those of a wrong length.
    """

    names: Sequence[str]
    verbatim: Collection[str] = ()
    numbers: Collection[str] = ()
    predicting: bool = False
    empty_rows: bool = False
    faulty_rows: bool = False


class Part(Protocol):
    """One file or frame. It can be read many times, and gives the same rows each time."""

    @property
    def label(self) -> str: ...

    @property
    def header(self) -> Header: ...

    @property
    def notes(self) -> Sequence[Note]: ...

    @property
    def reading(self) -> Reading:
        """The separator, encoding and sheet that were used."""

    def chunks(self, wanted: Wanted) -> Iterator[Chunk]: ...

    def frames(self, wanted: Wanted) -> Iterator[pl.DataFrame]:
        """The rows that `chunks` gives, with every column as the source has it."""


def text_piece(texts: pl.Series, values: Vector | None = None, kind: Kind = "number") -> Piece:
    """A piece in which repeated text is held, and so parsed, once."""
    if texts.null_count() == len(texts):
        return Piece(values if values is not None else np.full(len(texts), np.nan), kind=kind)
    if len(texts) > 10_000 and texts.gather_every(len(texts) // 2000).n_unique() > 1900:
        present = texts.is_not_null().to_numpy()
        codes = np.where(present, np.cumsum(present, dtype=np.int32) - 1, np.int32(NO_TEXT))
        return Piece(values, codes, texts.drop_nulls(), kind)
    dictionary = pl.Categories.random()
    coded = texts.cast(pl.Categorical(dictionary))
    physical = coded.to_physical().cast(pl.Int32)
    codes = (physical.fill_null(NO_TEXT) if physical.has_nulls() else physical).to_numpy()
    return Piece(values, codes, dictionary.to_series(), kind)
