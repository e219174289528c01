"""The inputs that `increasing` and `decreasing` name must be numbers that enter the model only as curves."""

from linserve.errors import Invalid, quoted
from linserve.terms.encoding import Term
from linserve.terms.transforms import Category, Curve, Power
from linserve.training.plan.plan import Plan


def check_directions(plan: Plan) -> None:
    for name in plan.directions:
        if problem := _problem(plan, name):
            option = "decreasing" if name in plan.options.decreasing else "increasing"
            raise Invalid(f"{option} names {quoted(name)}, but {problem}", "invalid_option", column=name, option=option)


def _problem(plan: Plan, name: str) -> str | None:
    terms = [term for term in plan.written if name in term.inputs]
    if name in plan.options.increasing and name in plan.options.decreasing:
        return "so does increasing. Remove it from one of them."
    if not terms:
        return "that is not an input of the model."
    if Term((Category(name),)) in terms:
        return "that is a category, whose levels have no order."
    if plan.family.outputs > 1:
        return "with more than two classes an effect has no one direction."
    if not plan.is_additive:
        return f"only a penalised curve can be constrained. Set curves, or write the term curve({name})."
    for term in terms:
        is_curve = not term.factors and all(isinstance(part, Curve) for part in term.parts if part.input == name)
        if not is_curve and not (plan.options.curves and term == Term((Power(name),))):
            way_out = f"Use only curve({name}), alone or times a category or curve."
            return f"the term {quoted(term)} cannot be constrained. {way_out}"
    alone = sum(len(term.parts) == 1 for term in terms)
    return None if alone else f"it is only in products. Add the term curve({name})."
