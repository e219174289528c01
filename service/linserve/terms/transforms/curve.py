"""curve(x): a piecewise-linear curve with knots at quantiles of x, flat beyond the training range."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.expressions import Cell, Expression
from linserve.terms.inputs import Input
from linserve.terms.transforms.transform import Basis

MOST_KNOTS = 12


class Curve(Basis, frozen=True, tag="curve"):
    needs_sample = True

    def fitted(self, sample: Vector, rows: int) -> Self:
        count = min(2 + int(rows ** (1 / 3) / 2), MOST_KNOTS)
        knots = np.unique(evenly_spaced(sample, count)).tolist()
        # A constant input still gets two knots, and the fit then finds the second redundant.
        return replace(self, knots=tuple(knots) if len(knots) > 1 else (knots[0], knots[0] + abs(knots[0]) + 1))

    def labels(self, column: Input) -> list[str]:
        return [f"curve({self.input}={knot})" for knot in _spelled(self.knots, column)]

    def position(self, x: Vector, column: Input) -> Vector:
        """A gap lies at the middle knot. Its own indicator then gives it an effect."""
        gaps = np.isnan(x)
        return np.where(gaps, self.knots[len(self.knots) // 2], x) if gaps.any() else x

    def position_formula(self, cell: Cell) -> Expression:
        return cell.unless_missing(cell.value, self.knots[len(self.knots) // 2])


def evenly_spaced(values: Vector, count: int) -> Vector:
    """At most `count` of the values, with the first and the last among them."""
    return values[np.unique(np.linspace(0, len(values) - 1, count).round().astype(np.intp))]


def _spelled(knots: tuple[float, ...], column: Input) -> list[str]:
    """The shortest way to write the knots that keeps them apart."""
    if column.type == "date":
        moments = np.multiply(knots, 86_400e6).astype("datetime64[us]")
        ways = (moments.astype(f"datetime64[{unit}]").astype(str).tolist() for unit in ("D", "s", "us"))
    else:
        ways = ([f"{knot:.{digits}g}" for knot in knots] for digits in range(6, 18))
    return next((way for way in ways if len(set(way)) == len(way)), list(map(repr, knots)))
