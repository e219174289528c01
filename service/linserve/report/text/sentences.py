"""What a model's largest terms say, in plain words."""

import math
from collections import defaultdict
from collections.abc import Iterator

from markupsafe import Markup

from linserve.model.card import Coefficient
from linserve.report.effects import Effects
from linserve.report.figures import figure
from linserve.report.wording import wrappable
from linserve.terms.encoding import Term
from linserve.terms.transforms import MISSING_LEVEL, Category, IsMissing, Log, Power

MOST_SENTENCES = 5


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
    return len(term.parts) == 1 and any(type(factor) is IsMissing for factor in term.factors)


def _sentence(effects: Effects, coefficient: Coefficient, name: str, terms: list[Term]) -> Markup:
    encoding = effects.model.predictor.encoding
    column, estimate = encoding.inputs[encoding.position[name]], coefficient.estimate
    match [term.parts for term in terms]:
        case [(Power(_, 1),)] if column.type == "date":
            cause = with_names("Each day later in {}", name)
        case [(Power(_, 1),)]:
            cause = with_names("Each extra unit of {}", name)
        case [(Log(_, 1),)]:
            cause, estimate = with_names("Doubling {}", name), estimate * math.log(2)
        case [(Category(),)]:
            levels = (*column.levels, MISSING_LEVEL)
            cause = with_names("{} being {}", name, levels[effects.slots[coefficient.term].level])
            listed = {c.term for c in effects.slopes}
            shares = effects.model.parameters.shares[encoding.spans[encoding.terms.index(terms[0])]]
            unlisted = (n for n, label in enumerate(encoding.labels(terms[0])) if label not in listed)
            baseline = next((n for n in unlisted if shares[n]), None)
            cause += "" if baseline is None else with_names(" rather than {}", levels[baseline])
        case _:
            through = Markup(", ").join(with_names("{}", term) for term in terms[:4]) + (", …" if terms[4:] else "")
            return with_names("The effect of {} is not one number: it acts through ", name) + through + "."
    return cause + " " + _outcome(effects, coefficient, estimate) + "."


def _outcome(effects: Effects, coefficient: Coefficient, change: float) -> Markup:
    card = effects.model.card
    verb, size = "raises" if change > 0 else "lowers", Markup("<b>{}</b>").format(figure(abs(change)))
    link = card.family.link
    if link.multiplies is None:
        return with_names(verb + " the predicted {} by ", card.target) + size + " days" * (card.target_type == "date")
    if card.family.outputs > 1 and effects.reference is None:
        return with_names(verb + " the score of {} by ", coefficient.label) + size
    # With one output, a classifier's second class is measured against its first.
    label = coefficient.label if card.family.outputs > 1 else (card.classes or [""])[-1]
    odds = with_names(link.multiplies + " by ", target=card.target, label=label, reference=effects.reference)
    # A ratio near 1 would round to 1, and one far from it overflows.
    if abs(change) > 20:
        return f"{verb} the logarithm of the " + odds + size
    if abs(change) < 0.5:
        percent = Markup("<b>{}%</b>").format(figure(100 * abs(math.expm1(change)), 3))
        return f"{verb} the " + odds + percent
    factor = Markup("<b>{}</b>").format(figure(math.exp(abs(change)), 3))
    return ("multiplies the " if change > 0 else "divides the ") + odds + factor


def with_names(template: str, *names: object, **named: object) -> Markup:
    """Our own `template` around users' `names`, which are escaped."""
    return Markup(template).format(*map(_variable, names), **{key: _variable(name) for key, name in named.items()})


def _variable(name: object) -> Markup:
    return Markup("<var>{}</var>").format(wrappable(name))
