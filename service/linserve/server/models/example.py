"""A row that a model accepts, for showing how to call it."""

import math

import numpy as np

from linserve.model import Model
from linserve.terms.inputs import Input
from linserve.terms.transforms import Curve, Log, Power
from linserve.terms.transforms.calendar import DAYS_A_YEAR, Year


def example_row(model: Model) -> dict[str, float | str]:
    """Rounded training means and first levels, so that no training row is shown."""
    means = _input_means(model)
    logged = {factor.input for term in model.parameters.terms for factor in term.factors if not factor.accepts(0.0)}

    def value(column: Input) -> float | str:
        if column.type == "category":
            return column.levels[0]
        mean = means.get(column.name, 1.0)
        return rounded(1.0 if column.name in logged and mean <= 0 else mean, column.type)

    return {column.name: value(column) for column in model.card.inputs}


def rounded(mean: float, kind: str | None) -> float | str:
    """A date to the day, and a number to four digits."""
    return str(np.datetime64(round(mean), "D")) if kind == "date" else float(f"{mean:.4g}")


def _input_means(model: Model) -> dict[str, float]:
    """A model stores its terms' means, so an input has one only if it is a term by itself, in one of these forms."""
    encoding, parameters = model.predictor.encoding, model.parameters
    means: dict[str, float] = {}
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        mean = float(parameters.means[span.start])
        match term.parts:
            case (Power(name, 1),):
                means[name] = mean
            case (Curve(name, knots),):
                means.setdefault(name, float(parameters.shares[span] @ knots))
            case (Log(name, 1),):
                means.setdefault(name, math.exp(mean))
            case (Year(name, 1),):
                means.setdefault(name, (mean + 0.5 - 1970) * DAYS_A_YEAR)
    return means
