"""Limits on the predictions of a model whose effects multiply. Each curve is bounded, but their product can be huge."""

import math

import numpy as np

from linserve.families import GaussianLogLink
from linserve.model.parts import Parameters, ScoreLimits
from linserve.solvers.additive.model import AdditiveModel
from linserve.solvers.additive.observations import Observations
from linserve.terms.encoding import Encoding
from linserve.terms.transforms import Curve
from linserve.training.coarsening import RATIO, coarsened
from linserve.training.plan.log_target import LoggedTarget
from linserve.training.plan.plan import Plan

# A prediction may pass those of the training rows by the first factor, or by the second over the root of their count.
LEAST_FACTOR, FEW_ROWS_FACTOR = 4, 100
# A linear model's log link stops at about a multiple of the largest target. The near one is the least that cannot be
# rounded to below that target.
NEAR_CEILING, FAR_CEILING = math.sqrt(RATIO), 2
# A fit is close if it leaves under this share of the target's variance.
CLOSE_FIT = 0.05


def log_link_family(model: AdditiveModel, sample: Observations) -> GaussianLogLink:
    """The family that serves a linear model's log link. Its ceiling is on the card, so it is rounded.

    The largest of many noisy targets is already above any row's mean, so a prediction beyond it is an overshoot. Only a
    close fit, or a forecast, may go further.
    """
    # A sample may have missed the table's largest targets.
    largest = np.exp(model.table_extremes).max(initial=sample.y.max(), keepdims=True)
    multiple = FAR_CEILING if _is_forecast(sample) or _is_close(model, sample) else NEAR_CEILING
    return GaussianLogLink(coarsened(multiple * largest, sample.y.mean() or 1.0).item())


def _is_forecast(sample: Observations) -> bool:
    return sample.periods is not None or any(column.type == "date" for column in sample.encoding.inputs)


def _is_close(model: AdditiveModel, sample: Observations) -> bool:
    y, shares = sample.y, sample.shares
    errors = np.exp(model.scores(sample)[:, 0]).clip(max=y.max()) - y
    return bool(shares @ np.square(errors) < CLOSE_FIT * shares @ np.square(y - shares @ y))


def score_limits(plan: Plan, model: AdditiveModel, parameters: Parameters, sample: Observations) -> ScoreLimits | None:
    """The limits of a model's scores, if `curves` chose its terms, they are logarithms, and it has no ceiling."""
    is_logarithm = plan.family.link.can_overflow or isinstance(plan.target, LoggedTarget)
    if not (plan.options.curves and is_logarithm) or isinstance(plan.family, GaussianLogLink):
        return None
    scores = np.append(model.scores(sample)[:, 0] - sample.offset, model.table_extremes)
    margin = math.log(max(LEAST_FACTOR, FEW_ROWS_FACTOR / math.sqrt(len(sample))))
    fall, rise = _forecast_changes(Encoding(plan.inputs, parameters.terms, parameters.fills), parameters)
    return ScoreLimits(float(scores.min()) + fall - margin, float(scores.max()) + rise + margin, plan.target.exposure)


def _forecast_changes(encoding: Encoding, parameters: Parameters) -> tuple[float, float]:
    """How far the dates' trends fall, and rise, after the last training date. A forecast is meant to follow them."""
    changes = np.array(
        [
            np.diff(parameters.weights[span, 0])[-1]
            for term, span in zip(encoding.terms, encoding.spans, strict=True)
            if len(term.parts) == 1
            and isinstance(part := term.parts[0], Curve)
            and encoding.column(part).type == "date"
        ]
    )
    return float(changes[changes < 0].sum()), float(changes[changes > 0].sum())
