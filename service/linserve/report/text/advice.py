"""The advice to try curves, which the command and the report give."""

from linserve.model import Model

# A smaller share of the error is not worth giving up plain coefficients for.
SMALLEST_GAIN = 0.05


def curves_advice(model: Model) -> str | None:
    """A sentence, if the model's sample shows that curves would do clearly better than its straight lines."""
    from linserve.training.methods.additive.advice import gain_from_curves

    gain = gain_from_curves(model)
    if gain is None or gain < SMALLEST_GAIN:
        return None
    error = "RMSE" if model.card.family.is_quadratic else "loss"
    return f"Curves would predict clearly better: on a sample of the rows, their {error} is about {gain:.0%} lower."
