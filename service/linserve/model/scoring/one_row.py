"""A model's look-ups for one row, compiled to a Python function of plain floats.

Each numpy call costs more than all of a term's arithmetic, and a loop over the terms costs as much again. So the
arithmetic is written out, as `dataclasses` writes out an `__init__`. For `curve(x)`, the function is:

    def score_row(score, row):
        v0 = row[0]
        v1, v2, v3, = k1[bisect_right(k0, v0)]
        score += v2 + v3 * (v0 - v1)
        return score

The source holds only numbered names and indexes. Whatever a model has stored is passed to it as data.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.terms.encoding import Encoding
from linserve.terms.transforms import Basis, Factor, Transform

if TYPE_CHECKING:
    from linserve.model.scoring.linear import Lookup

# Lists take four times the memory of an array, so a model's tables become lists only up to so many numbers in all.
MOST_LISTED = 100_000

# It adds the look-ups to a row's score, which is a float for one output and a vector for several.
RowScorer = Callable[[Any, list[float]], Any]


def one_output(encoding: Encoding, lookups: Sequence["Lookup"], for_gaps: bool) -> RowScorer:
    """A look-up is a polynomial in the row's fractions, with coefficients for each entry of its table."""
    source, room = _Source(encoding, for_gaps), MOST_LISTED
    for lookup in lookups:
        term, bases, table, _ = lookup
        if len(term.parts) == len(bases) == 1 and (knots := bases[0].knots):
            heights = table[1:, 0].tolist()
            slopes = [0.0, *(np.diff(heights) / np.diff(knots)).tolist(), 0.0]
            start, height, slope = source.by_interval(bases[0], [knots[0], *knots], [heights[0], *heights], slopes)
            source.lines.append(f"score += {height} + {slope} * ({source.value(bases[0])} - {start})")
            continue
        places, differences = list(map(source.place, bases)), [table[..., 0]]
        for axis, (_, fraction) in enumerate(places):
            if fraction:
                differences += [np.diff(each, axis=axis, append=each.take([-1], axis)) for each in differences]
        coefficients: Any = np.stack(differences, axis=-1)
        if coefficients.size <= room:
            coefficients, room = coefficients.tolist(), room - coefficients.size
        terms = [f"c{number}" for number in range(len(differences))]
        entries = "".join(f"[{entry}]" for entry, _ in places)
        source.lines.append(f"{', '.join(terms)}, = {source.constant(coefficients)}{entries}")
        for fraction in filter(None, (fraction for _, fraction in reversed(places))):
            half = len(terms) // 2
            terms = [f"({low} + {change} * {fraction})" for low, change in zip(terms[:half], terms[half:], strict=True)]
        source.lines.append(f"score += {' * '.join(terms + source.factors(lookup))}")
    return source.compiled("score")


def several_outputs(encoding: Encoding, lookups: Sequence["Lookup"], for_gaps: bool) -> RowScorer:
    """The entries that a row touches in all the tables are listed with their shares, for one matrix product."""
    source, tables, start = _Source(encoding, for_gaps), [], 0
    corners: list[tuple[str, list[str]]] = []
    for lookup in lookups:
        own, shape = [(str(start), source.factors(lookup))], lookup.table.shape[:-1]
        for axis, (entry, fraction) in enumerate(map(source.place, lookup.bases), 1):
            sides = [(entry, [f"(1.0 - {fraction})"]), (f"({entry} + 1)", [fraction])] if fraction else [(entry, [])]
            stride = math.prod(shape[axis:])
            own = [(f"{at} + {side} * {stride}", shares + share) for at, shares in own for side, share in sides]
        corners += own
        tables.append(lookup.table.reshape(math.prod(shape), lookup.table.shape[-1]))
        start += len(tables[-1])
    stacked = np.vstack(tables)

    def total(entries: list[int], shares: list[float]) -> Vector:
        # An entry past the end of its axis has a share of 0, so it does not matter which one is read.
        return np.dot(shares, stacked.take(entries, axis=0, mode="clip"))  # type: ignore[no-any-return]

    entries, shares = ", ".join(at for at, _ in corners), ", ".join(" * ".join(each) or "1.0" for _, each in corners)
    return source.compiled(f"score + {source.constant(total)}([{entries}], [{shares}])")


class _Source:
    """The function while it is being written. Its methods return the names of variables.

    Unless it is made `for_gaps`, it takes only complete rows.
    """

    def __init__(self, encoding: Encoding, for_gaps: bool) -> None:
        self.lines: list[str] = []
        self._encoding, self._for_gaps = encoding, for_gaps
        self._names = (f"v{number}" for number in count())
        self._constants: dict[str, Any] = {}
        self._values: dict[tuple[int, str | None, float | None], str] = {}
        self._reading: list[str] = []
        self._places: dict[Basis, tuple[str, str | None]] = {}
        # For each value, the variables that depend on its interval, each with its knots and its figures.
        self._searches: dict[str, dict[str, tuple[Sequence[float], Sequence[float]]]] = {}

    def constant(self, value: object) -> str:
        self._constants[name := f"k{len(self._constants)}"] = value
        return name

    def value(self, part: Transform) -> str:
        """A factor's value before its power, or the position on a basis. Equal values share a variable."""
        cell, function = self._encoding.position[part.input], _function(part)
        at_gap = _at_gap(self._encoding, part) if self._for_gaps and self._encoding.column(part).imputed else None
        if (key := (cell, part.function if function else None, at_gap)) not in self._values:
            value = f"{self.constant(function)}(row[{cell}])" if function else f"row[{cell}]"
            if at_gap is not None:
                value += f" if row[{cell}] == row[{cell}] else {self.constant(at_gap)}"
            self._values[key] = self._assigned(value, self._reading)
        return self._values[key]

    def factors(self, lookup: "Lookup") -> list[str]:
        """The product of a look-up's factors, less its centre, if it has any."""
        powers = [self.value(f) + (f" ** {f.power:d}" if f.power != 1 else "") for f in lookup.term.factors]
        return [f"({' * '.join(powers)} - {self.constant(lookup.centre)})"] if powers else []

    def place(self, basis: Basis) -> tuple[str, str | None]:
        """The row's entry on a basis's axis and, with knots, the fraction of the way from it to the next."""
        if basis not in self._places:
            x, knots = self.value(basis), basis.knots
            if knots:
                widths = [math.inf, *np.diff(knots).tolist(), math.inf]
                entry, start, width = self.by_interval(
                    basis, [1, *range(1, len(knots) + 1)], [knots[0], *knots], widths
                )
                self._places[basis] = entry, self._assigned(f"({x} - {start}) / {width}", self.lines)
            else:
                self._places[basis] = self._assigned(f"int({x}) + 1", self.lines), None
        return self._places[basis]

    def by_interval(self, basis: Basis, *figures: Sequence[float]) -> list[str]:
        """Each of `figures` has an item for the interval before the first knot, and for that after each knot."""
        variables = {next(self._names): (basis.knots, each) for each in figures}
        self._searches.setdefault(self.value(basis), {}).update(variables)
        return list(variables)

    def compiled(self, result: str) -> RowScorer:
        searches = [self._search(x, variables) for x, variables in self._searches.items()]
        body = [*self._reading, *searches, *self.lines, f"return {result}"]
        namespace = self._constants | {"bisect_right": bisect_right}
        exec("\n    ".join(["def score_row(score, row):", *body]), namespace)
        return namespace.pop("score_row")

    def _search(self, x: str, variables: dict[str, tuple[Sequence[float], Sequence[float]]]) -> str:
        """The search is the dearest step, so one among all of a value's knots serves every basis on it."""
        knots = sorted({knot for own, _ in variables.values() for knot in own})
        rows = [tuple(each[bisect_right(own, at)] for own, each in variables.values()) for at in (-math.inf, *knots)]
        found = f"bisect_right({self.constant(knots)}, {x})"
        return f"{', '.join(variables)}, = {self.constant(rows)}[{found}]"

    def _assigned(self, value: str, lines: list[str]) -> str:
        lines.append(f"{(name := next(self._names))} = {value}")
        return name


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
