"""Each term's importance and shape, as the card lists them."""

from collections.abc import Mapping

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families.multinomial import centred_over_classes
from linserve.model.card import Effect, Shape
from linserve.model.parts import Parameters
from linserve.solvers.additive.observations import Columns, Observations
from linserve.terms.encoding import Encoding, Term
from linserve.terms.transforms import Curve

# An effect is flat if its variance is under this times that of its errors, over the root of its degrees of freedom.
SIGNIFICANT = 4.0
FEW_DEGREES = 3
# Shares of variance: of the largest effect's, below which one is flat, and of its own that a shape may miss.
NEGLIGIBLE, UNFITTED = 1e-6, 0.005


def effects_of(
    encoding: Encoding, parameters: Parameters, freedom: Mapping[Term, float], sample: Observations
) -> list[Effect]:
    """The effect of each term in `freedom`, the most important first."""
    assert parameters.std_errors is not None
    spans = {term: span for term, span in zip(encoding.terms, encoding.spans, strict=True) if term in freedom}
    weights = centred_over_classes(parameters.weights)
    variances = {term: variance_of(sample.values(term, weights[span]), sample.shares) for term, span in spans.items()}
    effects = []
    for term, span in spans.items():
        variance, shares, errors = variances[term], parameters.shares[span], parameters.std_errors[span]
        spread = (
            1.0
            if (values := encoding.values(term, sample.cells)) is None
            else variance_of(values[:, None], sample.shares)
        )
        noise = spread * float(shares @ np.square(errors).mean(axis=1))
        if len(term.bases) > 1 and freedom[term] > FEW_DEGREES:
            # A pair's errors include what it shares with correlated inputs' own effects, so they overstate its noise.
            noise = 0.0
        is_flat = variance <= max(
            SIGNIFICANT * noise / max(freedom[term], 1) ** 0.5, NEGLIGIBLE * max(variances.values())
        )
        shape = "flat" if is_flat else shape_of(term, weights[span], shares, max(noise, UNFITTED * variance))
        effects.append(Effect(str(term), list(term.inputs), variance**0.5, round(float(freedom[term]), 2), shape))
    return sorted(effects, key=lambda effect: -effect.importance)


def shape_of(term: Term, weights: Matrix, shares: Vector, tolerance: float) -> Shape:
    """The simplest shape from which the effect departs by a variance of less than `tolerance`."""
    if term.plain_input:
        return "straight"
    if len(term.parts) > 1 or not isinstance(curve := term.parts[0], Curve):
        return "other"
    seen = shares > 0
    knots, weights, shares = np.array(curve.knots)[seen], weights[seen], shares[seen]
    line = (knots - shares @ knots) / (np.ptp(knots) or 1)
    slopes = (shares * line) @ weights / (shares @ np.square(line) or 1)
    if variance_of(weights - np.outer(line, slopes), shares) <= tolerance:
        return "straight"
    if weights.shape[1] == 1:
        rising = np.sign(slopes) * weights
        # The nearest rising curve, by the largest difference, lies midway between the two that enclose this one.
        monotone = (np.maximum.accumulate(rising) + np.minimum.accumulate(rising[::-1])[::-1]) / 2
        if variance_of(rising - monotone, shares) <= tolerance / 2:
            return "rising" if slopes[0] > 0 else "falling"
    return "other"


def variance_of(values: Columns, shares: Vector) -> float:
    """The weighted variance of the values, averaged over the outputs."""
    return float(shares @ np.square(values - shares @ values).mean(axis=1))
