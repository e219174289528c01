"""Labelled rows in memory: their cells, targets, weights and numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from linserve.arrays import Matrix, Vector
from linserve.terms.inputs import Input

NO_ROWS = np.zeros(0, np.int64)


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
