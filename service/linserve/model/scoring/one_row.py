"""One row's look-ups in plain floats, since each numpy call costs more than all of a term's arithmetic."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Matrix, Vector
from linserve.terms.encoding import Encoding
from linserve.terms.transforms import Basis, Factor, Transform

if TYPE_CHECKING:
    from linserve.model.scoring.linear import Lookup

# Lists take four times the memory of an array, so a model's tables become lists only up to so many entries in all.
MOST_LISTED = 50_000

# Two entries of a look-up's axis, and the share of the row that each gets.
Place = tuple[int, int, float, float]


class Transforms:
    """Reads from a row the value of each factor, before its power, and the position on each basis."""

    def __init__(self, encoding: Encoding, lookups: Sequence["Lookup"]) -> None:
        parts = list(dict.fromkeys(part for lookup in lookups for part in lookup.term.parts))
        self.index = {part: index for index, part in enumerate(parts)}
        # With one column alone, itemgetter would not give a tuple.
        self._cells = itemgetter(*(encoding.position[part.input] for part in parts), 0)
        self._functions = [(index, function) for index, part in enumerate(parts) if (function := _function(part))]
        self._at_gaps = [_at_gap(encoding, part) for part in parts]

    def of_complete(self, row: list[float]) -> Sequence[float]:
        if not self._functions:
            return self._cells(row)  # type: ignore[no-any-return]
        values = list(self._cells(row))
        for index, function in self._functions:
            values[index] = function(values[index])
        return values

    def of(self, row: list[float]) -> Sequence[float]:
        """As `of_complete`, for a row that may have gaps."""
        cells = self._cells(row)
        values = [x if x == x else at_gap for x, at_gap in zip(cells, self._at_gaps, strict=False)]
        for index, function in self._functions:
            if not math.isnan(cells[index]):
                values[index] = function(cells[index])
        return values


class Axes:
    """Finds a row's place on each basis, once for all the look-ups that share it."""

    def __init__(self, bases: Sequence[Basis], transforms: Transforms) -> None:
        ordered = sorted(dict.fromkeys(bases), key=lambda basis: not basis.knots)
        self.index = {basis: index for index, basis in enumerate(ordered)}
        self._curves = [(transforms.index[b], b.knots, _intervals(b.knots)) for b in ordered if b.knots]
        self._levels = [transforms.index[basis] for basis in ordered if not basis.knots]

    def places(self, values: Sequence[float]) -> list[Place]:
        places = []
        for index, knots, intervals in self._curves:
            x = values[index]
            low, high, start, width = intervals[bisect_right(knots, x)]
            share = (x - start) / width
            places.append((low, high, 1.0 - share, share))
        for index in self._levels:
            level = int(values[index]) + 1
            places.append((level, level, 1.0, 0.0))
        return places


class OneOutput:
    """Adds up the look-ups of a model with one output, each in the simplest loop that can score it."""

    def __init__(self, lookups: Sequence["Lookup"], transforms: Transforms) -> None:
        self._levels: list[tuple[int, Any]] = []
        self._curves: list[tuple[int, tuple[float, ...], list[tuple[float, float, float]]]] = []
        self._pairs: list[tuple[int, int, Any]] = []
        self._products: list[tuple[list[int], Any, list[tuple[int, int]], float]] = []
        self._axes = Axes([b for term, bases, *_ in lookups if len(term.parts) > 1 for b in bases], transforms)
        room = MOST_LISTED
        for term, bases, table, centre in lookups:
            effects: Any = table[..., 0]
            if table.size <= room:
                effects, room = effects.tolist(), room - table.size
            if term.factors or len(bases) > 2:
                factors = [(transforms.index[factor], factor.power) for factor in term.factors]
                self._products.append(([self._axes.index[basis] for basis in bases], effects, factors, centre))
            elif len(bases) == 2:
                self._pairs.append((self._axes.index[bases[0]], self._axes.index[bases[1]], effects))
            elif knots := bases[0].knots:
                self._curves.append((transforms.index[bases[0]], knots, _segments(knots, effects[1:])))
            else:
                self._levels.append((transforms.index[bases[0]], effects))

    def added_to(self, score: float, values: Sequence[float]) -> float:
        for index, effects in self._levels:
            score += effects[int(values[index]) + 1]
        for index, knots, segments in self._curves:
            x = values[index]
            start, height, slope = segments[bisect_right(knots, x)]
            score += height + slope * (x - start)
        if not (self._pairs or self._products):
            return score
        places = self._axes.places(values)
        for first, second, effects in self._pairs:
            below, above, a, b = places[first]
            left, right, c, d = places[second]
            low, high = effects[below], effects[above]
            score += a * (c * low[left] + d * low[right]) + b * (c * high[left] + d * high[right])
        for axes, effects, factors, centre in self._products:
            effect = _interpolated(effects, [places[axis] for axis in axes]) if axes else effects
            score += effect * _product(factors, centre, values)
        return score


class SeveralOutputs:
    """Lists the entries that a row touches in all the tables, so that one matrix product adds them up."""

    def __init__(self, lookups: Sequence["Lookup"], transforms: Transforms) -> None:
        self._axes = Axes([basis for lookup in lookups for basis in lookup.bases], transforms)
        self._entries: Matrix = np.vstack([each.table.reshape(-1, each.table.shape[-1]) for each in lookups])
        self._singles: list[tuple[int, int]] = []
        self._pairs: list[tuple[int, int, int, int]] = []
        self._products: list[tuple[int, list[tuple[int, int]], list[tuple[int, int]], float]] = []
        start = 0
        for term, bases, table, centre in lookups:
            axes = [self._axes.index[basis] for basis in bases]
            if term.factors or len(bases) > 2:
                strides = [(axis, math.prod(table.shape[n:-1])) for n, axis in enumerate(axes, 1)]
                factors = [(transforms.index[factor], factor.power) for factor in term.factors]
                self._products.append((start, strides, factors, centre))
            elif len(bases) == 2:
                self._pairs.append((start, axes[0], axes[1], table.shape[1]))
            else:
                self._singles.append((start, axes[0]))
            start += math.prod(table.shape[:-1])

    def total(self, values: Sequence[float]) -> Vector:
        places = self._axes.places(values)
        entries: list[int] = []
        shares: list[float] = []
        for start, axis in self._singles:
            below, above, a, b = places[axis]
            entries += start + below, start + above
            shares += a, b
        for start, first, second, stride in self._pairs:
            below, above, a, b = places[first]
            left, right, c, d = places[second]
            low, high = start + below * stride, start + above * stride
            entries += low + left, low + right, high + left, high + right
            shares += a * c, a * d, b * c, b * d
        for start, strides, factors, centre in self._products:
            corners = [(start, _product(factors, centre, values))]
            for axis, stride in strides:
                below, above, a, b = places[axis]
                sides = (below * stride, a), (above * stride, b)
                corners = [(entry + step, share * part) for entry, share in corners for step, part in sides]
            entries += [entry for entry, _ in corners]
            shares += [share for _, share in corners]
        total: Vector = np.dot(shares, self._entries.take(entries, axis=0))
        return total


def _function(part: Transform) -> Callable[[float], float] | None:
    """What turns a cell into the transform's value; None if the cell is that value."""
    if isinstance(part, Factor):
        return part.base_of_one
    assert isinstance(part, Basis)
    return None if type(part).position_of_one is Basis.position_of_one else part.position_of_one


def _at_gap(encoding: Encoding, part: Transform) -> float:
    gap = np.array([np.nan])
    if isinstance(part, Basis):
        return float(part.position(gap, encoding.column(part))[0])
    assert isinstance(part, Factor)
    return float(replace(part, power=1).of(gap, encoding.fills.get(part.input))[0])


def _segments(knots: Sequence[float], heights: Sequence[float]) -> list[tuple[float, float, float]]:
    """The start, height and slope of the line below the first knot, and of that after each knot."""
    slopes = [*(np.diff(heights) / np.diff(knots)).tolist(), 0.0]
    return [(knots[0], heights[0], 0.0), *zip(knots, heights, slopes, strict=True)]


def _intervals(knots: Sequence[float]) -> list[tuple[int, int, float, float]]:
    """The two entries, start and width of the interval below the first knot, and of that after each knot."""
    last = len(knots)
    inner = [(n, n + 1, knots[n - 1], knots[n] - knots[n - 1]) for n in range(1, last)]
    return [(1, 1, knots[0], math.inf), *inner, (last, last, knots[-1], math.inf)]


def _product(factors: list[tuple[int, int]], centre: float, values: Sequence[float]) -> float:
    product = 1.0
    for index, power in factors:
        product *= values[index] ** power
    return product - centre


def _interpolated(effects: Any, places: list[Place]) -> float:
    (below, above, a, b), *rest = places
    low: float = _interpolated(effects[below], rest) if rest else effects[below]
    if not b:
        return low
    high: float = _interpolated(effects[above], rest) if rest else effects[above]
    return a * low + b * high
