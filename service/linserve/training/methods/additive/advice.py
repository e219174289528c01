"""How much better curves would do than a model's straight lines, judged on its stored sample alone."""

import numpy as np

from linserve.families import FAMILIES
from linserve.model import Model
from linserve.options import ALGORITHMS
from linserve.terms.inputs import UNSEEN
from linserve.training.design.rows import Rows
from linserve.training.methods.additive.lack_of_fit import shows_lack_of_fit

FEWEST_ROWS, MOST_INPUTS, MOST_OUTPUTS = 100, 100, 10


def gain_from_curves(model: Model) -> float | None:
    """The share by which curves would lower the model's error: its RMSE for least squares, and else its mean loss.

    None if there is no clear gain, if the model has curves or could have none, or if it came without its sample.
    The figure is cautious, since the curves learn from part of the sample and the model has learned from every row.
    """
    card, sample, family = model.card, model.sample, model.card.family
    can_curve = type(family) in FAMILIES and (family.is_quadratic or ALGORITHMS[card.algorithm].has_curves)
    is_cheap = len(card.inputs) <= MOST_INPUTS and family.outputs <= MOST_OUTPUTS
    if sample is None or card.effects or not (can_curve and is_cheap):
        return None
    # Release 0.3.0 stored no weights with its sample.
    if card.options.get("weights") and sample.weights is None:
        return None
    cells = np.column_stack([sample.columns[column.name] for column in card.inputs])
    is_known = (cells[:, [column.type == "category" for column in card.inputs]] != UNSEEN).all(axis=1)
    if np.count_nonzero(is_known) < FEWEST_ROWS:
        return None
    rows, scores = Rows(cells, sample.target, sample.weights, sample.row).where(is_known), sample.scores[is_known]
    with np.errstate(all="ignore"):
        residuals = rows.weights_or_ones[:, None] * family.loss_and_gradient(scores, rows.y)[1]
        if not shows_lack_of_fit(rows.cells, residuals):
            return None
    # Importing SciPy's sparse matrices and searching take longer than most fits.
    from linserve.training.methods.additive.trial import gain_in_a_trial

    return gain_in_a_trial(card, rows, scores)
