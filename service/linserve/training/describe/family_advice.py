"""Which family to try when least squares predicts negative values for a target that has none."""

from linserve.errors import quoted
from linserve.model.parts import Sample
from linserve.tables.table import Column
from linserve.terms.notes import Note
from linserve.training.plan.plan import Plan

# A prediction within this share of the target's largest value is 0 but for rounding.
ROUNDING = 1e-9


def negative_prediction_notes(plan: Plan, target: Column, sample: Sample) -> list[Note]:
    """The sample stands for the training rows, of which `target` describes those in this table."""
    if not plan.family.is_quadratic or plan.target.kind or target.low < 0 or sample.target.min(initial=0) < 0:
        return []
    if not (negative := sample.scores < -ROUNDING * target.high).any():
        return []
    message = (
        f"{quoted(target.name)} is never negative, but the model predicts below 0 for {100 * negative.mean():.2g}% of "
        f"the rows, down to {sample.scores.min():.4g}. Try algorithm {_suitable(target)}."
    )
    return [Note("negative_predictions", message, target.name)]


def _suitable(target: Column) -> str:
    amounts = "gamma" if target.low > 0 else "tweedie"
    if target.whole:
        return f"poisson or negative_binomial if it is a count, or {amounts} if it is an amount"
    if target.high <= 1:
        return f"logistic if it is a proportion, or {amounts} if it is an amount"
    return f"{amounts}, whose predictions are always positive"
