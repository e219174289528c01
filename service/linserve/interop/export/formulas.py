"""A model's predictions as expressions of its inputs, from the slopes and look-ups that serving uses.

Beside the operations of `linserve.expressions`, a back end has these:

| Operation | Value |
| --- | --- |
| number, date, level, is_blank, is_level | An input as `inputs` reads it |
| piecewise | An entry of a table, by `Piecewise` |
| label | A class |
| score | Its operand, which is always worth computing only once |
| flushed | Its operand, or 0 if that is smaller than its data and the back end cannot multiply such numbers |
| all | Whether each of its operands holds |
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.expressions import Expression, Operand, apply, case, expression, total
from linserve.interop.export.inputs import read_input
from linserve.model import Model
from linserve.model.scoring.linear import LinearMap, Lookup
from linserve.tables import inherited_reading
from linserve.tables.convert.markers import Markers
from linserve.terms.levels import spelled
from linserve.terms.transforms import Basis, Factor, IsMissing, Log, Power

# The powers of ten within which a score and each of its products stay, so that none is infinite or rounds to 0.
HIGHEST, LOWEST = 307, -320


class Piecewise(NamedTuple):
    """A table with an axis for each operand, which holds a polynomial's coefficients along its last axis.

    An operand without knots is its axis's index. One with knots lies among them, and its index is that of the interval.
    The polynomial is in each such operand's distance past its interval's start: with distances u and v, the
    coefficients are those of 1, v, u and uv.
    """

    knots: tuple[tuple[float, ...], ...]
    table: NDArray[np.float64]


def outputs_of(model: Model) -> dict[str, Expression]:
    """The columns that `linserve predict` adds. Each is undefined in a row that the model refuses."""
    card, formulas = model.card, _Scores(model)
    classes = card.classes or []
    names = [f"score {spelled(label)}" for label in classes] if card.family.outputs > 1 else ["score"]
    scores = [Expression("score", (formulas.score(output),), name) for output, name in enumerate(names)]
    labels = [Expression("label", (), label) for label in model.labels.tolist()]
    prediction, probabilities = card.family.predict_formula(scores, labels)
    columns = zip(classes, probabilities, strict=True)
    return {"prediction": prediction, **{f"probability_{spelled(label)}": p for label, p in columns}}


def title_of(model: Model) -> str:
    """One line that says which model this is, with users' text escaped."""
    card = model.card
    name = card.reference
    return f"linserve model {name!r}: {card.algorithm}, predicts {card.target!r}, created {card.created}."


class _Scores:
    def __init__(self, model: Model) -> None:
        self._linear = linear = model.predictor.linear
        self._encoding, self._score_limits = linear.encoding, model.parameters.limits
        reading, limits = inherited_reading(model.card.options), _limits(linear)
        markers = Markers(reading.missing_values)
        readings = {
            c.name: read_input(c, markers.of(c.name), limits[c.name], "," in (c.decimal, reading.usual_decimal))
            for c in self._encoding.inputs
        }
        self._cells = {name: reading.cell for name, reading in readings.items()}
        self._is_accepted = apply("all", *(reading.is_accepted for reading in readings.values()))
        if model.card.family.outputs > 1:
            self._is_accepted = self._is_accepted.named("accepted")
        self._factors: dict[Factor, Expression] = {}
        self._positions: dict[Basis, Expression] = {}
        self._lookups = [(lookup, self._operands(lookup)) for lookup in linear.lookups]

    def score(self, output: int) -> Expression:
        score = case((self._is_accepted, total(list(self._terms(output)))))
        if (limits := self._score_limits) is None:
            return score
        score = score.named("unclamped score")
        low, high = map(expression, (limits.low, limits.high))
        if limits.exposure is not None:
            low, high = (limit + self._base(Log(limits.exposure)) for limit in (low, high))
        return case((score < low, low), (score > high, high), otherwise=score)

    def _terms(self, output: int) -> Iterator[Operand]:
        linear = self._linear
        yield linear.intercept[output].item()
        plain = zip(linear.slopes[:, output].tolist(), linear.when_missing[:, output].tolist(), strict=True)
        for column, (slope, when_missing) in zip(self._encoding.inputs, plain, strict=True):
            if slope:
                yield slope * self._base(Power(column.name))
            if when_missing:
                yield when_missing * self._base(IsMissing(column.name))
        for (_, bases, table, _), (positions, factors) in self._lookups:
            # The first entry on each axis is for an unseen level, which an export refuses.
            weights = table[..., output][(slice(1, None),) * len(bases)]
            if not bases:
                # A weight of 0 is kept, since its factors may be outside their domain.
                yield reduce(mul, factors[1:], float(weights) * factors[0])
            elif factors or weights.any():
                yield reduce(mul, factors, Expression("piecewise", positions, _piecewise(bases, weights)))

    def _operands(self, lookup: Lookup) -> tuple[tuple[Expression, ...], list[Expression]]:
        """The position on each of the term's axes, and its factors."""
        factors, degree = [], sum(factor.power for factor in lookup.term.factors)
        smallest = np.abs(lookup.table[lookup.table != 0]).min(initial=1.0)
        for factor in lookup.term.factors:
            base = self._base(factor)
            if degree > 1:
                base = Expression("flushed", (base,), _ten_to(math.ceil((LOWEST - math.log10(smallest)) / degree)))
            factors.append(base**factor.power)
        return tuple(map(self._position, lookup.bases)), factors

    def _base(self, factor: Factor) -> Expression:
        if factor not in self._factors:
            formula = factor.formula(self._cells[factor.input], self._encoding.fills.get(factor.input))
            self._factors[factor] = formula.named(f"{factor.input} {factor.function}")
        return self._factors[factor]

    def _position(self, basis: Basis) -> Expression:
        if basis not in self._positions:
            position = basis.position_formula(self._cells[basis.input])
            if basis.knots:
                x, low, high = position.named(f"{basis.input} {basis.function}"), basis.knots[0], basis.knots[-1]
                position = case((x < low, low), (x > high, high), otherwise=x).named(f"{basis.input} clipped")
            elif position.operation != "level":
                position = position.named(f"{basis.input} {basis.function} from 0")
            self._positions[basis] = position
        return self._positions[basis]


def _piecewise(bases: Sequence[Basis], heights: NDArray[np.float64]) -> Piecewise:
    """From the height at each combination of levels and knots."""
    table = heights
    for axis, basis in enumerate(bases):
        if basis.knots:
            widths = np.diff(basis.knots).reshape(-1, *[1] * (table.ndim - axis - 1))
            table = np.stack([np.delete(table, -1, axis), np.diff(table, axis=axis) / widths], axis=-1)
    return Piecewise(tuple(basis.knots for basis in bases), table.reshape(*table.shape[: len(bases)], -1))


def _limits(linear: LinearMap) -> dict[str, float]:
    """For each input, a size below which no term that it is in can make a score overflow."""
    encoding = linear.encoding
    room = HIGHEST - math.log10(len(encoding.terms) + 1)
    slopes = np.abs(linear.slopes).max(axis=1, initial=1.0)
    exponents = dict(zip(encoding.position, (room - np.log10(slopes)).tolist(), strict=True))
    for term, _, table, _ in linear.lookups:
        degree, largest = sum(factor.power for factor in term.factors), np.abs(table).max(initial=1.0)
        for factor in term.factors:
            exponents[factor.input] = min(exponents[factor.input], (room - math.log10(largest)) / degree)
    return {name: _ten_to(math.floor(exponent)) for name, exponent in exponents.items()}


def _ten_to(exponent: int) -> float:
    return float(f"1e{exponent}")
