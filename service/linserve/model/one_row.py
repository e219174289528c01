"""The score of one complete row in plain floats, since each numpy call costs more than all of a row's arithmetic."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.terms.encoding import Encoding
from linserve.terms.transforms import Basis

if TYPE_CHECKING:
    from linserve.model.linear import Lookup

# Lists take four times the memory of an array, so a table with more entries than this stays one.
MOST_LISTED = 20_000


class OneRow:
    """A model with one output. Each look-up is compiled to tuples, for the simplest loop that can score it."""

    def __init__(self, encoding: Encoding, slopes: Vector, intercept: float, lookups: Sequence["Lookup"]) -> None:
        self._slopes, self._intercept, self._has_lookups = slopes, intercept, bool(lookups)
        self._levels: list[tuple[int, list[float]]] = []
        self._curves: list[tuple[int, tuple[float, ...], list[tuple[float, float, float]]]] = []
        self._axes: list[tuple[int, Callable[[float], float] | None, tuple[float, ...]]] = []
        self._products: list[tuple[list[int], Any, list[tuple[int, Callable[[float], float], int]], float]] = []
        axes: dict[Basis, int] = {}
        for term, bases, table, centre in lookups:
            effects: Any = table[..., 0].tolist() if table.size <= MOST_LISTED else table[..., 0]
            if len(term.parts) == len(bases) == 1 and not _moves(bases[0]):
                column, knots = encoding.position[bases[0].input], bases[0].knots
                if knots:
                    self._curves.append((column, knots, _segments(knots, effects[1:])))
                else:
                    self._levels.append((column, effects))
                continue
            factors: list[tuple[int, Any, int]] = [
                (encoding.position[f.input], f.base_of_one, f.power) for f in term.factors
            ]
            self._products.append(([axes.setdefault(basis, len(axes)) for basis in bases], effects, factors, centre))
        self._axes = [(encoding.position[basis.input], _moves(basis), basis.knots) for basis in axes]

    def score(self, cells: Matrix) -> float:
        """It is not finite for a row with a gap or a fault, which is left to the general way."""
        score = float(np.vdot(cells, self._slopes)) + self._intercept
        if self._has_lookups and math.isfinite(score):
            row = cells.tolist()[0]
            for column, effects in self._levels:
                score += effects[int(row[column]) + 1]
            for column, knots, segments in self._curves:
                x = row[column]
                start, height, slope = segments[bisect_right(knots, x)]
                score += height + slope * (x - start)
            if self._products:
                try:
                    score += self._sum_of_products(row)
                except (ValueError, OverflowError):
                    return math.nan
        return score

    def _sum_of_products(self, row: list[float]) -> float:
        places = [_place(move(row[column]) if move else row[column], knots) for column, move, knots in self._axes]
        total = 0.0
        for axes, effects, factors, centre in self._products:
            effect = _interpolated(effects, [places[axis] for axis in axes]) if axes else effects
            if factors:
                value = 1.0
                for column, base, power in factors:
                    value *= base(row[column]) ** power
                effect *= value - centre
            total += effect
        return total


def _moves(basis: Basis) -> Callable[[float], float] | None:
    """How a value becomes its position; None if it is its own."""
    return None if type(basis).position_of_one is Basis.position_of_one else basis.position_of_one


def _segments(knots: Sequence[float], heights: Sequence[float]) -> list[tuple[float, float, float]]:
    """The start, height and slope of the line below the first knot, and of that after each knot."""
    slopes = [*(np.diff(heights) / np.diff(knots)).tolist(), 0.0]
    return [(knots[0], heights[0], 0.0), *zip(knots, heights, slopes, strict=True)]


def _place(position: float, knots: tuple[float, ...]) -> tuple[int, float]:
    """An entry of a look-up's axis, and the share that goes to the next."""
    if not knots:
        return int(position) + 1, 0.0
    above = bisect_right(knots, position)
    if above == 0 or above == len(knots):
        return above or 1, 0.0
    return above, (position - knots[above - 1]) / (knots[above] - knots[above - 1])


def _interpolated(effects: Any, places: list[tuple[int, float]]) -> float:
    (index, share), *rest = places
    low: float = _interpolated(effects[index], rest) if rest else effects[index]
    if not share:
        return low
    high: float = _interpolated(effects[index + 1], rest) if rest else effects[index + 1]
    return low + share * (high - low)
