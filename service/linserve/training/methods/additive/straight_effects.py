"""An effect that turns out straight carries on beyond the data as a line would, even beside others that bend."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from linserve.model.card import Effect
from linserve.model.parts import Parameters
from linserve.solvers.additive.knots import straight_reach
from linserve.solvers.additive.observations import Observations
from linserve.terms.encoding import Encoding, Term
from linserve.terms.transforms import Curve


def with_straight_effects_extended(
    encoding: Encoding, parameters: Parameters, effects: Sequence[Effect], sample: Observations
) -> Parameters:
    """The parameters with each straight curve's outer knots moved outward along its outer segments."""
    assert parameters.std_errors is not None
    straight = {effect.term for effect in effects if effect.shape == "straight"}
    terms, weights, errors = list(parameters.terms), parameters.weights.copy(), parameters.std_errors.copy()
    for at, (term, span) in enumerate(zip(encoding.terms, encoding.spans, strict=True)):
        curve = term.parts[0]
        if str(term) in straight and isinstance(curve, Curve) and encoding.column(curve).type == "number":
            knots, outer, inner = np.array(curve.knots), [0, -1], [1, -2]
            ends = straight_reach(len(sample)).ends(sample.sorted_values(curve.input))
            stretch = ((ends - knots[inner]) / (knots[outer] - knots[inner])).clip(1)
            for figures in (knots[:, None], weights[span], errors[span]):
                figures[outer] = figures[inner] + stretch[:, None] * (figures[outer] - figures[inner])
            terms[at] = Term((msgspec.structs.replace(curve, knots=tuple(knots.tolist())),))
    return replace(parameters, terms=tuple(terms), weights=weights, std_errors=np.abs(errors))
