"""A note on each input whose effect `increasing` or `decreasing` has erased, since the direction may be a mistake."""

import numpy as np

from linserve.errors import quoted
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.monotone import main_term
from linserve.solvers.additive.observations import Observations
from linserve.terms.notes import Note
from linserve.training.methods.additive.effects import SIGNIFICANT, variance_of
from linserve.training.plan.plan import Plan

# An effect is erased if under this share of its variance is left.
ERASED = 0.05


def direction_notes(plan: Plan, free: AdditiveModel, constrained: AdditiveModel, sample: Observations) -> list[Note]:
    """`free` is the model before its constraints."""
    weights = [model.weights(model.coefficients) for model in (free, constrained)]
    notes = []
    for name in plan.directions:
        term = main_term(weights[0], name)
        before, after = (variance_of(sample.values(term, each[term]), sample.shares) for each in weights)
        noise = sample.means(term) @ np.square(free.std_errors(term)[:, 0])
        if before > SIGNIFICANT * noise and after < ERASED * before:
            notes.append(Note("against_direction", _message(plan, name), name))
    return notes


def _message(plan: Plan, name: str) -> str:
    may_rise, classes = name in plan.options.increasing, plan.target.classes
    option, allowed, found = ("increasing", "rise", "falls") if may_rise else ("decreasing", "fall", "rises")
    subject = f"the probability of {quoted(classes[plan.directed_class])}" if classes else "the prediction"
    return (
        f"{option} lets {subject} only {allowed} with {quoted(name)}, but in the data it mostly {found}. "
        "That leaves the input almost no effect of its own, so check the direction."
    )
