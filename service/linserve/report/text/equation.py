"""The fitted equation, written so that working it out by hand gives the model's answer."""

import math
from collections import defaultdict
from datetime import date, timedelta
from itertools import product
from typing import NamedTuple

import msgspec

from linserve.model import Model
from linserve.model.card import INTERCEPT, Coefficient, Label
from linserve.report.effects import Effects
from linserve.report.figures import MINUS
from linserve.report.text.precision import PrintedDigits
from linserve.terms.encoding import Term
from linserve.terms.transforms import Category, Factor, IsMissing, Transform

# A long equation opens with this many terms, or half as many for each of this many classes.
OPENING_TERMS = 8
OPENING_CLASSES = 4
# The most terms, over all classes, that are written out.
MOST_TERMS = 1000
EPOCH = date(1970, 1, 1)


class Summand(NamedTuple):
    """One term of an equation. `size` times each of `factors`. The first of an equation has no plus sign."""

    sign: str
    size: str
    factors: list[str]


class Equation(NamedTuple):
    """`label` is the class whose score this is, if there are several. `more` counts the terms that are left out."""

    label: Label | msgspec.UnsetType
    summands: list[Summand]
    more: int


class Equations:
    """A model's equations: one for each output but the reference class. Terms whose estimate is 0 are left out.

    `opening` has the largest terms. Where that leaves some out, `whole` has them all, unless they are too many.
    """

    def __init__(self, effects: Effects, precision: PrintedDigits) -> None:
        self._effects, self._precision = effects, precision
        self._encoding = effects.model.predictor.encoding
        self._origins = _date_origins(effects.model)
        self._coefficients: dict[Label | msgspec.UnsetType, list[Coefficient]] = defaultdict(list)
        averaged = _averaged_levels(effects.model)
        for coefficient in effects.coefficients + averaged:
            self._coefficients[coefficient.label].append(coefficient)
        self._slopes = [c for c in effects.slopes if c.estimate] + averaged
        self._factors: dict[Term, list[tuple[str, ...]]] = {}
        labels = list(self._coefficients)
        room = OPENING_TERMS if len(labels) == 1 else OPENING_TERMS // 2
        self.opening = [self._equation(label, room) for label in labels[:OPENING_CLASSES]]
        self.is_cut = len(self.opening) < len(labels) or any(equation.more for equation in self.opening)
        fits = len(self._slopes) <= MOST_TERMS
        self.whole = [self._equation(label, MOST_TERMS) for label in labels] if self.is_cut and fits else []

    @property
    def target(self) -> str:
        card = self._effects.model.card
        return _days(card.target, 0) if card.target_type == "date" else card.target

    @property
    def indicator(self) -> str | None:
        """An example of a factor that is 0 or 1, if there is one."""
        for term, factors in self._factors.items():
            for part, name in zip(term.parts, factors[-1], strict=True):
                if type(part) in (Category, IsMissing):
                    return name
        return None

    @property
    def has_dates(self) -> bool:
        return any(name in self._origins for term in self._factors for name in term.inputs)

    @property
    def fills(self) -> dict[str, str]:
        """What each number in the equations counts as where it is missing."""
        used = {factor.input for term in self._factors for factor in term.factors if type(factor) is not IsMissing}
        names = (name for name in self._encoding.fills if name in used)
        return {self._variable(name): self._precision.fill(name, self._origins.get(name, 0)) for name in names}

    def _equation(self, label: Label | msgspec.UnsetType, room: int) -> Equation:
        slopes = [c for c in self._slopes if c.label == label]
        own, chosen = self._coefficients[label], set(map(id, slopes[:room]))
        # b * days = b * origin + b * (days - origin), so the constant takes the first part.
        constant = sum(c.estimate * (self._origin(c) if c.term in self._effects.slots else 1) for c in own)
        summands = [self._summand(c) for c in own if id(c) in chosen]
        if constant or not summands:
            summands.insert(0, Summand(_sign(constant), self._precision.multiplier(abs(constant), INTERCEPT), []))
        summands[0] = summands[0]._replace(sign=summands[0].sign.strip("+"))
        return Equation(label, summands, len(slopes) - len(chosen))

    def _summand(self, coefficient: Coefficient) -> Summand:
        term, level, _ = self._effects.slots[coefficient.term]
        if term not in self._factors:
            self._factors[term] = list(product(*map(self._names_of, term.parts)))
        size = self._precision.multiplier(abs(coefficient.estimate), coefficient.term, self._origin(coefficient))
        return Summand(_sign(coefficient.estimate), size, list(self._factors[term][level]))

    def _names_of(self, part: Transform) -> list[str]:
        """A category's indicators, or the one name of a numeric factor."""
        if isinstance(part, Factor) and type(part) is not IsMissing:
            return [str(msgspec.structs.replace(part, input=self._variable(part.input)))]
        return self._encoding.labels(Term((part,)))

    def _variable(self, name: str) -> str:
        return _days(name, self._origins[name]) if name in self._origins else name

    def _origin(self, coefficient: Coefficient) -> int:
        return self._origins.get(self._effects.slots[coefficient.term].term.plain_input or "", 0)


def _averaged_levels(model: Model) -> list[Coefficient]:
    """The levels that have no coefficient on the card and are scored at their category's average effect."""
    card, weights = model.card, model.parameters.weights
    listed = {c.term for c in card.coefficients}
    labels = (card.classes or []) if card.family.outputs > 1 else [msgspec.UNSET]
    return [
        Coefficient(term, weight, label=label)
        for slot, term in enumerate(model.predictor.encoding.slot_labels)
        if term not in listed
        for label, weight in zip(labels, weights[slot].tolist(), strict=True)
        if weight
    ]


def _date_origins(model: Model) -> dict[str, int]:
    """For each date, the day that the equation counts it from, in days since 1970.

    That is the day of its training mean. A date in a power or a product stays counted from 1970, since moving it
    would change the coefficients of other terms.
    """
    encoding = model.predictor.encoding
    origins = {column.name: 0 for column in encoding.inputs if column.type == "date"}
    compound = (encoding.terms[index] for index in encoding.compound)
    fixed = {factor.input for term in compound for factor in term.factors if type(factor) is not IsMissing}
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        if (name := term.plain_input) and name in origins and name not in fixed:
            origins[name] = math.floor(model.parameters.means[span.start])
    return origins


def _days(name: str, origin: int) -> str:
    return f"(days from {EPOCH + timedelta(origin)} to {name})"


def _sign(value: float) -> str:
    return MINUS if value < 0 else "+"
