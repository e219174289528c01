"""Effects that look flat only because another input could stand in for them.

Inputs that go together each have wide errors, so each alone could be 0. The model still cannot do without them all.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from linserve.arrays import Vector
from linserve.families.multinomial import centred_over_classes
from linserve.model.card import Effect
from linserve.model.parts import Parameters
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.observations import Observations
from linserve.terms.encoding import Encoding
from linserve.training.methods.additive.effects import NEGLIGIBLE, UNFITTED, shape_of

# A term is needed if the log likelihood without it falls by this much, and by this many standard errors.
SURE_LOSS, SURE_STD_ERRORS = 10, 3


def with_shared_effects(
    effects: Sequence[Effect],
    encoding: Encoding,
    parameters: Parameters,
    model: AdditiveModel,
    dispersion: float,
    sample: Observations,
) -> list[Effect]:
    """The effects, with a shape for each flat one that the fit needs. Flat ones are taken out, the least first."""
    effects, least = list(effects), NEGLIGIBLE**0.5 * max((effect.importance for effect in effects), default=0)
    flat = [at for at, effect in enumerate(effects) if effect.shape == "flat" and effect.importance > least]
    if not flat:
        return effects
    places = {str(term): (term, span) for term, span in zip(encoding.terms, encoding.spans, strict=True)}
    family, weights = model.likelihood.family, centred_over_classes(parameters.weights)
    row_weights = sample.weights / (model.likelihood.null_dispersion * dispersion)
    scores = model.scores(sample)
    losses = row_weights * family.loss(scores, sample.y)
    for at in reversed(flat):
        effect = effects[at]
        term, span = places[effect.term]
        values = sample.values(term, weights[span])
        reduced = scores - (values - sample.shares @ values)
        reduced_losses = row_weights * family.loss(reduced, sample.y)
        if _is_sure(reduced_losses - losses, effect.degrees_of_freedom, sample):
            shape = shape_of(term, weights[span], parameters.shares[span], UNFITTED * effect.importance**2)
            effects[at] = replace(effect, shape=shape)
        else:
            scores, losses = reduced, reduced_losses
    return effects


def _is_sure(rises: Vector, freedom: float, sample: Observations) -> bool:
    """Whether the rows' losses rise by more than the 1 that each degree of freedom gains by fitting noise."""
    deviations = rises - sample.shares * rises.sum()
    if sample.groups is not None:
        deviations = np.bincount(sample.groups, deviations)
    return bool(rises.sum() - freedom > max(SURE_LOSS, SURE_STD_ERRORS * float(np.linalg.norm(deviations))))
