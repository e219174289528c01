"""The rows of a block that a model can learn from or be measured on."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.caching import cached_property
from linserve.errors import Invalid, listed, quoted
from linserve.families import Family, Gaussian
from linserve.model.card import Card, Label
from linserve.tables import CellReader
from linserve.tables.table import Block, Table
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.levels import BOOLEAN_LEVELS
from linserve.terms.names import Names, fold
from linserve.terms.notes import Note

NO_ROWS = np.zeros(0, np.int64)
COUNTED_AS = {"date": "days since 1970-01-01", "boolean": "1 for true and 0 for false"}


class RowFault(Exception):
    """A fault found in a block, which knows the row's number but not where it stands in the user's file."""

    def __init__(self, row: int, problem: str, code: str, column: str) -> None:
        super().__init__(row, problem, code, column)


class located(Struct, frozen=True):
    """A context in which a `RowFault` becomes a refusal that names the row's place in `table`."""

    table: Table

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        if isinstance(fault, RowFault):
            row, problem, code, column = fault.args
            place = self.table.locate(row)
            raise Invalid(f"{place.text}: {problem}", code, place.row, place.line, column) from None


class Rows(Struct, frozen=True):
    """`y` is the target, or a class's index. `row` holds the rows' numbers in their table.

    `group` and `order` hold the values of `group_by` and `order_by`, with minus infinity for a gap.
    """

    cells: Matrix
    y: Vector
    weights: Vector | None
    row: NDArray[np.int64]
    group: Vector | None = None
    order: Vector | None = None

    def __len__(self) -> int:
        return len(self.row)

    @property
    def weights_or_ones(self) -> Vector:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, index: NDArray[np.intp] | slice) -> "Rows":
        if isinstance(index, slice) and index.indices(len(self.row)) == (0, len(self.row), 1):
            return self
        weights, *keys = [None if each is None else each[index] for each in (self.weights, self.group, self.order)]
        # take() is the quicker on a contiguous matrix, but first copies one that is not.
        if isinstance(index, slice) or not self.cells.flags.forc:
            cells = self.cells[index]
        else:
            cells = self.cells.take(index, axis=0) if self.cells.flags.c_contiguous else self.cells.T.take(index, 1).T
        return Rows(cells, self.y[index], weights, self.row[index], *keys)

    def where(self, keep: NDArray[np.bool_]) -> "Rows":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def among(self, numbers: NDArray[np.int64]) -> "Rows":
        """A copy of the rows whose numbers are in `numbers`, which are sorted."""
        if not len(self.row):
            return self
        first, last = self.row.item(0), self.row.item(-1)
        near = numbers[numbers.searchsorted(first) : numbers.searchsorted(last, "right")]
        if len(near) > last - first:
            return replace(self, cells=self.cells.copy(), y=self.y.copy())
        if len(self.row) > last - first:
            return self.take(near - first)
        found = self.row.searchsorted(near)
        return self.take(found[self.row[found] == near])

    @staticmethod
    def join(parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]

        def joined(field: str) -> Any:
            arrays = [getattr(part, field) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        return Rows(*map(joined, Rows.__struct_fields__))


def level_slots(column: Input, cells: Vector) -> NDArray[np.intp]:
    """Each cell's level, with a gap in the slot after the last. A number counts as a single level."""
    # fmin takes the other operand in place of a NaN.
    slots: NDArray[np.intp] = (np.fmin(cells, len(column.levels)) if column.levels else np.isnan(cells)).astype(np.intp)
    return slots


def responses(y: Vector, classes: Vector | None) -> Matrix:
    """The target as columns of numbers: itself, or an indicator for each of `classes`."""
    return y[:, None] if classes is None else np.equal.outer(y, classes).astype(np.float64)


class Target(Struct, frozen=True, dict=True):
    """The column to predict and its sorted classes, if any. `kind` is set for a regression on other than numbers.

    `exposure` is the column to which the target's mean is proportional.
    """

    name: str
    family: Family = Gaussian()
    classes: tuple[Label, ...] | None = None
    kind: Literal["date", "boolean"] | None = None
    exposure: str | None = None

    @staticmethod
    def of(card: Card) -> "Target":
        classes = tuple(card.classes or ()) or None
        return Target(card.target, card.family, classes, card.target_type, card.options.get("exposure"))

    @property
    def notes(self) -> list[Note]:
        if self.kind is None:
            return []
        message = f"The target {quoted(self.name)} counts as {COUNTED_AS[self.kind]}, and so do its predictions."
        return [Note(f"{self.kind}_target", message, self.name)]

    @property
    def count(self) -> int | None:
        return None if self.classes is None else len(self.classes)

    @cached_property
    def input(self) -> Input:
        """How the column is read: as a category unless its values are numbers."""
        match self.classes:
            case (bool(), *_):
                return Input(self.name, "category", tuple(str(label).lower() for label in self.classes))
            case (str(), *_):
                return Input(self.name, "category", tuple(map(str, self.classes)))
        if self.kind == "boolean":
            return Input(self.name, "category", BOOLEAN_LEVELS)
        return Input(self.name, "date" if self.kind == "date" else "number")

    def encode(self, cells: Vector, row: NDArray[np.int64]) -> Vector:
        y, is_known = self.codes(cells)
        if is_known is not None and np.count_nonzero(is_known) < len(is_known):
            raise self._fault(float(cells[is_known.argmin()]), int(row[is_known.argmin()]))
        return y

    def _fault(self, cell: float, row: int) -> RowFault:
        if self._is_coded:
            classes = listed(self.classes or BOOLEAN_LEVELS, 20)
            problem = f"{quoted(self.name)} is none of the model's classes, which are {classes}."
            return RowFault(row, problem, "unknown_class", self.name)
        problem = f"{quoted(self.name)} is {cell:g}, but the {self.family.name} family needs {self.family.domain}."
        return RowFault(row, problem, "out_of_domain", self.name)

    @property
    def _is_coded(self) -> bool:
        return self.classes is not None or self.kind == "boolean"

    def codes(self, cells: Vector) -> tuple[Vector, NDArray[np.bool_] | None]:
        """The cells as `y`, and which of them the family can fit; None when any number will do."""
        if not self._is_coded:
            return cells, self.family.accepts(cells)
        is_number = self.input.type == "number"
        if is_number and self.classes == (0, 1):
            is_known = (cells == 0.0) | (cells == 1.0)
            return np.where(is_known, cells, UNSEEN), is_known
        if is_number:
            values = np.array(self.classes, float)
            nearest = np.searchsorted(values, cells).clip(max=len(values) - 1)
            cells = np.where(values[nearest] == cells, nearest, UNSEEN)
        return cells, cells != UNSEEN


class LabelledRowReader:
    """Keeps the rows that have a target with its exposure, a positive weight and every input that is not imputed.

    With `complete` it needs the imputed inputs too. It skips the rows that are numbered in `without`.
    """

    def __init__(
        self,
        table: Table,
        inputs: Sequence[Input],
        target: Target,
        weights: str | None,
        complete: bool = False,
        without: NDArray[np.int64] = NO_ROWS,
        group_by: str | None = None,
        order_by: str | None = None,
    ) -> None:
        self._cells = CellReader(table, inputs)
        self.target = target
        self._target_cells = CellReader(table, [target.input]) if target.input.type == "category" else None
        names = Names(table.columns)
        self._target_name = names.require(target.name, "target")
        self._weights = weights and names.require(weights, "weights")
        self._exposure = target.exposure and names.require(target.exposure, "exposure")
        self._group_by = group_by and names.require(group_by, "group_by")
        self._order_by = order_by and names.require(order_by, "order_by")
        gapped = {fold(column.name) for column in table.columns.values() if column.missing}
        candidates = enumerate(inputs if gapped else ())
        self._needed = [at for at, c in candidates if (complete or not c.imputed) and fold(c.name) in gapped]
        self._without = without
        self._keeps_all = not gapped and not weights and not self._exposure and not len(without)

    def __call__(self, block: Block) -> Rows:
        return self.with_skipped(NO_ROWS, block)[0]

    def among(self, numbers: NDArray[np.int64], block: Block) -> Rows:
        return self(block).among(numbers)

    def with_skipped(self, numbers: NDArray[np.int64], block: Block) -> tuple[Rows, Rows | None]:
        """The rows that are kept, and those among `numbers` that are skipped although they have a target and weight."""
        cells = self._cells.cells(block)
        y = (self._target_cells.cells(block) if self._target_cells else block.cells([self._target_name]))[:, 0]
        row = np.arange(block.start, block.start + block.rows)
        keys = _key(block, self._group_by), _key(block, self._order_by)
        if self._keeps_all:
            return Rows(cells, self.target.encode(y, row), None, row, *keys), None
        labelled = ~np.isnan(y)
        weights = None
        if self._weights is not None:
            weights = block.cells([self._weights])[:, 0]
            if len(negative := row[weights < 0]):
                problem = f"the weight in {quoted(self._weights)} is negative. Weights are 0 or more."
                raise RowFault(int(negative[0]), problem, "negative_weight", self._weights)
            labelled &= weights > 0
        if self._exposure:
            exposure = block.cells([self._exposure])[:, 0]
            # Nothing at risk and nothing observed tells a fit nothing.
            labelled &= (exposure != 0) | (y != 0)
            if len(faulty := np.flatnonzero(labelled & (exposure <= 0))):
                problem = f"{quoted(self._exposure)} is {exposure[faulty[0]]:g}, but an exposure must be above 0."
                way_out = "Only a row whose target is 0 may have an exposure of 0."
                raise RowFault(int(row[faulty[0]]), f"{problem} {way_out}", "out_of_domain", self._exposure)
            labelled &= ~np.isnan(exposure)
        keep = labelled & ~np.isin(row, self._without) if len(self._without) else labelled
        if self._needed:
            keep = keep & ~np.isnan(cells[:, self._needed]).any(axis=1)
        rows = Rows(cells, y, weights, row, *keys)
        kept = rows.where(keep)
        kept = replace(kept, y=self.target.encode(kept.y, kept.row))
        if not len(numbers) or keep is labelled:
            return kept, None
        skipped = rows.where(labelled & ~keep).among(numbers)
        y, is_known = self.target.codes(skipped.y)
        return kept, replace(skipped, y=y).where(np.ones(len(y), bool) if is_known is None else is_known)


def _key(block: Block, name: str | None) -> Vector | None:
    # fmax takes the other operand in place of a NaN.
    return np.fmax(block.cells([name])[:, 0], -np.inf) if name else None
