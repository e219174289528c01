"""A category, as an indicator for each of its levels."""

import numpy as np

from linserve.arrays import Vector
from linserve.expressions import Cell, Expression
from linserve.terms.inputs import UNSEEN, Input
from linserve.terms.transforms.transform import MISSING_LEVEL, Basis


class Category(Basis, frozen=True, tag="category"):
    is_written = False
    takes = ("category",)

    def __str__(self) -> str:
        return self.input

    def size(self, column: Input) -> int:
        return column.slots

    def labels(self, column: Input) -> list[str]:
        return [f"{self.input}={level}" for level in (*column.levels, MISSING_LEVEL)[: column.slots]]

    def position(self, x: Vector, column: Input) -> Vector:
        return np.where(np.isnan(x), len(column.levels) if column.imputed else UNSEEN, x)

    def position_formula(self, cell: Cell) -> Expression:
        return cell.value
