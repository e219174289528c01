"""A row that a model accepts, for showing how to call it."""

import numpy as np

from linserve.model import Model
from linserve.terms.encoding import Term
from linserve.terms.inputs import Input
from linserve.terms.transforms import Curve, Power


def example_row(model: Model) -> dict[str, float | str]:
    """Rounded training means and first levels, so that no training row is shown."""
    encoding = model.predictor.encoding
    means = {
        term: float(model.parameters.means[span.start])
        for term, span in zip(encoding.terms, encoding.spans, strict=True)
    }
    # A curve's knots, weighted by the rows' shares in them, give the input's mean.
    for term, span in zip(encoding.terms, encoding.spans, strict=True):
        if isinstance(curve := term.parts[0], Curve) and len(term.parts) == 1:
            means.setdefault(Term((Power(curve.input),)), float(model.parameters.shares[span] @ curve.knots))
    logged = {factor.input for term in encoding.terms for factor in term.factors if not factor.accepts(0.0)}

    def value(column: Input) -> float | str:
        if column.type == "category":
            return column.levels[0]
        mean = means.get(Term((Power(column.name),)), 1.0)
        mean = 1.0 if column.name in logged and mean <= 0 else mean
        return str(np.datetime64(round(mean), "D")) if column.type == "date" else float(f"{mean:.4g}")

    return {column.name: value(column) for column in model.card.inputs}
