"""What reading gives to training and scoring: typed columns, and blocks of cells to map over."""

from collections.abc import Mapping, Sequence
from typing import Final, Literal, NamedTuple, Protocol

import msgspec

from linserve.arrays import Matrix
from linserve.options import Reading
from linserve.terms.inputs import Input, InputType, Mark, TimeScale
from linserve.terms.notes import Note

# What a column must be: of a type, or as a fitted model's input, with its unit and century too.
# An identifier is text with any number of values. It has no levels, and its cells are hashes that can only be compared.
Expected = InputType | Input | Literal["identifier"]
IDENTIFIER: Final = "identifier"


def type_given(expected: Expected | None) -> InputType | None:
    if expected == "identifier":
        return "category"
    return expected.type if isinstance(expected, Input) else expected


class Column(msgspec.Struct, frozen=True, gc=False):
    """What holds for a column over the whole table.

    `levels` are sorted as R would (by value when all are numbers), and a `boolean` column is a category
    with the levels "false" and "true". `low` and `high` are NaN for a category or an empty column, and
    `whole` says that every number is an integer. `left_out` says why the column is not usable by default.
    """

    name: str
    type: InputType
    missing: int
    low: float
    high: float
    whole: bool = False
    levels: tuple[str, ...] = ()
    boolean: bool = False
    unit: str | None = None
    left_out: Note | None = None
    century_start: int | None = None
    decimal: Mark | None = None
    time_scale: TimeScale | None = None

    def input(self) -> Input:
        """The column as a model's input that accepts no gaps."""
        spelling = self.unit, self.century_start, self.decimal, self.time_scale
        return Input(self.name, self.type, self.levels, False, *spelling)


class Place(NamedTuple):
    """Where a row came from. `text` reads as "houses.csv line 14" or "row 3"."""

    text: str
    row: int | None = None
    line: int | None = None


class Block(Protocol):
    """A handle on consecutive rows. It is cheap to keep, and safe to read from many threads."""

    @property
    def start(self) -> int: ...

    @property
    def rows(self) -> int: ...

    def cells(self, names: Sequence[str]) -> Matrix:
        """Those columns as cells (see `terms.inputs`), never infinite. It may be a read-only view."""


class Table(Protocol):
    """Columns read from a source. Blocks can be read many times, in bounded memory, until the source closes."""

    @property
    def rows(self) -> int: ...

    @property
    def columns(self) -> Mapping[str, Column]: ...

    @property
    def blocks(self) -> Sequence[Block]: ...

    @property
    def notes(self) -> Sequence[Note]:
        """Decisions made while reading, apart from each column's `left_out`."""

    @property
    def reading(self) -> Reading:
        """The reading options as resolved."""

    @property
    def fingerprint(self) -> str:
        """A hash of the values read from each part, whatever its format and the block size."""

    def locate(self, row: int) -> Place: ...


class Source(Protocol):
    """Opened data whose header is known. `tables.open_source` gives one, as a context manager."""

    @property
    def names(self) -> Sequence[str]:
        """The columns, trimmed, in the file's spelling and order; unnamed ones get a made-up name."""

    def read(
        self,
        required: Sequence[str],
        optional: Sequence[str] = (),
        *,
        types: Mapping[str, Expected] | None = None,
        as_typed: Sequence[str] = (),
        target: str | None = None,
    ) -> Table:
        """Type and check the named columns; faults in other columns do not matter.

        A `required` column always has cells, even when it is `left_out`. An `optional` one that is
        `left_out` may have none. `types` fixes a column's type, as a fitted model does. `as_typed`
        columns are categories exactly as typed. In the `target`, text such as NA is missing.
        """
