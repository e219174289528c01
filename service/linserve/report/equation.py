"""The fitted equation, and what its largest terms say in plain words."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from markupsafe import Markup

from linserve.model.card import Coefficient, Label
from linserve.report.effects import Effects
from linserve.report.wording import figure, shown
from linserve.terms.encoding import MISSING_LEVEL, Factor, Term

MOST_TERMS = 8
MOST_EQUATIONS = 4
MOST_SENTENCES = 5


class Equation(NamedTuple):
    """`label` is the class whose score this is, if there are several. `more` counts the terms not shown."""

    label: Label | msgspec.UnsetType
    intercept: float | None
    terms: list[Coefficient]
    more: int


def equations(effects: Effects) -> list[Equation]:
    """One for each output, up to a few, with the largest terms that are not 0 in the card's order."""
    card = effects.model.card
    labels = list(dict.fromkeys(c.label for c in card.coefficients))
    room = MOST_TERMS if len(labels) == 1 else MOST_TERMS // 2
    found = []
    for label in labels[:MOST_EQUATIONS]:
        slopes = [c for c in effects.slopes if c.label == label and c.estimate]
        own, chosen = [c for c in card.coefficients if c.label == label], set(map(id, slopes[:room]))
        intercept = next((c.estimate for c in own if c.term not in effects.slots), None)
        found.append(Equation(label, intercept, [c for c in own if id(c) in chosen], len(slopes) - len(chosen)))
    return found


def sentences(effects: Effects) -> list[Markup]:
    """One for each of the inputs with the largest effects."""
    terms_of: dict[str, list[Term]] = defaultdict(list)
    for term in effects.model.parameters.terms:
        if not _marks_gaps(term):
            for name in term.inputs:
                terms_of[name].append(term)
    found: dict[str, Markup] = {}
    for coefficient, name in _by_input(effects):
        if len(found) == MOST_SENTENCES:
            break
        if name not in found:
            found[name] = _sentence(effects, coefficient, name, terms_of[name])
    return list(found.values())


def _by_input(effects: Effects) -> Iterator[tuple[Coefficient, str]]:
    for coefficient in effects.slopes:
        term = effects.slots[coefficient.term].term
        if coefficient.estimate and not _marks_gaps(term):
            yield from ((coefficient, name) for name in term.inputs)


def _marks_gaps(term: Term) -> bool:
    return len(term.parts) == 1 and any(factor.function == "missing" for factor in term.factors)


def _sentence(effects: Effects, coefficient: Coefficient, name: str, terms: list[Term]) -> Markup:
    encoding = effects.model.predictor.encoding
    column, estimate = encoding.inputs[encoding.position[name]], coefficient.estimate
    match [term.parts for term in terms]:
        case [(Factor(_, "value", 1),)] if column.type == "date":
            cause = _words("Each day later in {}", name)
        case [(Factor(_, "value", 1),)]:
            cause = _words("Each extra unit of {}", name)
        case [(Factor(_, "log", 1),)]:
            cause, estimate = _words("Doubling {}", name), estimate * math.log(2)
        case [(str(),)]:
            levels = (*column.levels, MISSING_LEVEL)
            cause = _words("{} being {}", name, levels[effects.slots[coefficient.term].level])
            listed = {c.term for c in effects.slopes}
            baseline = next((n for n, label in enumerate(encoding.labels(terms[0])) if label not in listed), None)
            cause += "" if baseline is None else _words(" rather than {}", levels[baseline])
        case _:
            through = Markup(", ").join(_words("{}", term) for term in terms[:4]) + (", …" if terms[4:] else "")
            return _words("The effect of {} is not one number: it acts through ", name) + through + "."
    return cause + " " + _outcome(effects, coefficient, estimate) + "."


def _outcome(effects: Effects, coefficient: Coefficient, change: float) -> Markup:
    card = effects.model.card
    verb, size = "raises" if change > 0 else "lowers", Markup("<b>{}</b>").format(figure(abs(change)))
    if card.classes is None:
        return _words(verb + " the predicted {} by ", card.target) + size
    if len(card.classes) > 2:
        return _words(verb + " the score of {} by ", coefficient.label) + size
    odds = _words("odds that {} is {} by ", card.target, card.classes[1])
    # A ratio near 1 would round to 1, and one far from it overflows.
    if abs(change) > 20:
        return f"{verb} the log-" + odds + size
    if abs(change) < 0.5:
        percent = Markup("<b>{}%</b>").format(figure(100 * abs(math.expm1(change)), 3))
        return f"{verb} the " + odds + percent
    factor = Markup("<b>{}</b>").format(figure(math.exp(abs(change)), 3))
    return ("multiplies the " if change > 0 else "divides the ") + odds + factor


def _words(template: str, *names: object) -> Markup:
    """Our own `template` around users' `names`, which are escaped."""
    return Markup(template).format(*(Markup("<var>{}</var>").format(shown(name, 80)) for name in names))
