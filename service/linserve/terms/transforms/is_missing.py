"""The indicator of a gap: 1 where x is missing, and else 0."""

import numpy as np

from linserve.arrays import Vector
from linserve.expressions import Cell, Expression, expression
from linserve.terms.transforms.transform import MISSING_LEVEL, Factor


class IsMissing(Factor, frozen=True, tag="missing"):
    is_written = False

    @property
    def base_name(self) -> str:
        return f"{self.input}={MISSING_LEVEL}"

    def base_of_one(self, x: float) -> float:
        return float(x != x)

    def of(self, x: Vector, fill: float | None) -> Vector:
        return np.isnan(x).astype(np.float64)

    def formula(self, cell: Cell, fill: float | None) -> Expression:
        return cell.unless_missing(expression(0), 1)
