"""A pipeline's traced columns and its estimator's weights fold into a model's inputs, terms and weights."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from linserve.arrays import Vector
from linserve.errors import Invalid, quoted
from linserve.interop.sklearn_import.algebra import ONE, Monomial, Polynomial
from linserve.interop.sklearn_import.heads import LinearHead
from linserve.interop.sklearn_import.tracing import Trace
from linserve.model.parts import Parameters
from linserve.terms.encoding import Encoding, Term
from linserve.terms.inputs import Input
from linserve.terms.transforms import Category, IsMissing, Power


def inputs_of(trace: Trace, keep_unused: bool) -> dict[int, Input]:
    """The inputs by their position in the original. One that nothing reads may be any number, or missing."""
    inputs = {}
    for position, name in enumerate(trace.names):
        if position in trace.levels:
            if position in trace.numbers:
                message = f"The pipeline uses {quoted(name)} both as a number and as a category. Keep one use."
                raise Invalid(message, "unsupported_step", column=name)
            values = trace.levels[position]
            levels = sorted((level for level in values if level is not None), key=lambda x: _rank(values[x]))
            inputs[position] = Input(name, "category", tuple(levels), imputed=None in values)
        elif position in trace.numbers or keep_unused:
            inputs[position] = Input(name, "number", imputed=position not in trace.required)
    return inputs


def parameters_of(
    trace: Trace, inputs: dict[int, Input], columns: Sequence[Polynomial], head: LinearHead
) -> Parameters:
    sums: dict[Monomial, Vector] = {ONE: head.intercept}
    for column, weight in zip(columns, head.weights, strict=True):
        for monomial, value in column.coefficients.items():
            if value:
                sums[monomial] = sums.get(monomial, 0.0) + value * weight
    intercept = sums.pop(ONE)

    codes = {position: _codes(column) for position, column in inputs.items()}
    # A test for a value that the model refuses is never true.
    kept = [m for m in sums if all(level in codes.get(position, ()) for position, level in m.levels)]
    kept.sort(key=lambda m: (len(m.levels) + sum(p for _, p in m.powers), [part[0] for part in m.powers + m.levels]))
    terms = {monomial: _term(monomial, inputs) for monomial in kept}
    fills = {c.name: trace.fills.get(position, 0.0) for position, c in inputs.items() if _is_filled(c)}
    encoding = Encoding(list(inputs.values()), list(dict.fromkeys(terms.values())), fills)

    starts = {term: span.start for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    weights = np.zeros((encoding.width, len(intercept)))
    for monomial, term in terms.items():
        slot = 0
        for position, level in monomial.levels:
            slot = slot * len(codes[position]) + codes[position][level]
        weights[starts[term] + slot] += sums[monomial]
    reference = [mean if math.isfinite(mean := trace.means.get(position, 0.0)) else 0.0 for position in inputs]
    return Parameters(encoding.terms, fills, intercept, weights, *_stand_in_averages(encoding, reference))


def _rank(value: Any) -> tuple[bool, Any]:
    return (True, value.strip()) if isinstance(value, str) else (False, value)


def _is_filled(column: Input) -> bool:
    return column.type == "number" and column.imputed


def _codes(column: Input) -> dict[str | None, int]:
    return {level: code for code, level in enumerate((*column.levels, None)[: column.slots])}


def _term(monomial: Monomial, inputs: dict[int, Input]) -> Term:
    tested = (inputs[position] for position, _ in monomial.levels)
    tests = [Category(column.name) if column.type == "category" else IsMissing(column.name) for column in tested]
    return Term((*(Power(inputs[position].name, power=power) for position, power in monomial.powers), *tests))


def _stand_in_averages(encoding: Encoding, reference: Sequence[float]) -> tuple[Vector, Vector]:
    """Each slot's mean and share, were every number at its `reference` and every level equally common."""
    means, shares, cells = np.zeros(encoding.width), np.zeros(encoding.width), np.array([reference])
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        share: Vector = np.ones(1)
        for category in encoding.categories(term):
            levels = len(category.levels) or 1
            share = np.outer(share, np.arange(category.slots) < levels).ravel() / levels
        shares[span] = share
        value = encoding.values(term, cells)
        means[span] = shares[span] * (1 if value is None else value)
    return means, shares
