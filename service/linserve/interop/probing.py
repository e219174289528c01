"""Made-up rows on which a model and its scikit-learn counterpart must agree before either is kept."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix
from linserve.errors import Invalid
from linserve.model import Model
from linserve.model.prediction import predict
from linserve.terms.inputs import Input

# Wide enough for an original that computes in float32.
TOLERANCE = 1e-6
ROWS = 64
# Under a log link, a larger score overflows in an original that computes in float32.
LARGEST_EXPONENT = 80
# Rows go through scikit-learn this many at a time, since it may expand each into thousands of columns.
BATCH = 512


def probes(model: Model, ranges: Mapping[str, tuple[float, float]]) -> list[Matrix]:
    """Batches of cells with every level and gap: numbers near each (centre, spread) in `ranges`, then far away."""
    rng = np.random.default_rng(0)
    inputs = model.card.inputs
    logged = {f.input for term in model.parameters.terms for f in term.factors if not f.accepts(0.0)}

    def draw(column: Input, reach: float, rows: int) -> NDArray[np.float64]:
        if column.type == "category":
            codes = rng.permutation(max(rows, column.slots))[:rows] % column.slots
            return np.where(codes == len(column.levels), np.nan, codes)
        centre, spread = ranges.get(column.name, (0.0, 1.0))
        values = centre + spread * reach * rng.normal(size=rows)
        if column.type == "date":
            values = rng.integers(40_000, size=rows).astype(np.float64)
        values = np.abs(values) + 1 if column.name in logged else values
        return np.where(column.imputed & (rng.permutation(rows) % 4 == 0), np.nan, values)

    sizes = {1.0: max([ROWS, *(column.slots for column in inputs)]), 1e-3: ROWS, 30.0: ROWS, 1e4: ROWS}
    bands = [np.column_stack([draw(column, reach, rows) for column in inputs]) for reach, rows in sizes.items()]
    return [batch for band in bands for batch in np.array_split(band, math.ceil(len(band) / BATCH))]


def check_agreement(model: Model, other: Any, batches: Sequence[Matrix], as_input: Callable[[Matrix], Any]) -> float:
    """The largest relative difference in scores or probabilities; past `TOLERANCE`, a refusal."""
    link, worst, typical = model.card.family.link, 0.0, 0.0
    for cells in batches:
        usable = (np.abs(model.predictor.scores(cells)) < (LARGEST_EXPONENT if link.can_overflow else np.inf)).all(
            axis=1
        )
        if not usable.any():
            continue
        ours, X = predict(model, cells[usable]), as_input(cells[usable])
        # A score that happens to be near zero is measured against the size of those in the usual range.
        size = float(np.quantile(np.abs(ours.scores), 0.75))
        typical = typical or size
        with warnings.catch_warnings(action="ignore"):
            scores = link.score(other.predict(X)) if ours.probabilities is None else other.decision_function(X)
            sizes = np.maximum(np.abs(ours.scores), max(size, typical, 1e-300))
            gaps = [np.max(np.abs(np.reshape(scores, sizes.shape) - ours.scores) / sizes)]
            if ours.probabilities is not None:
                # Rounding in a large score moves its probability too.
                largest = sizes.max(axis=1, keepdims=True, initial=1.0)
                gaps.append(np.max(np.abs(other.predict_proba(X) - ours.probabilities) / largest))
        worst = float(np.max([worst, *gaps]))
    if not worst <= TOLERANCE:
        raise Invalid(
            f"The converted model's predictions differ from the original's by up to {worst:.2g} of their size, and "
            f"{TOLERANCE:g} is allowed. Powers of a column that lies far from zero, such as a timestamp, can cause "
            "this: subtract a round number from it and fit again.",
            "predictions_differ",
        )
    return worst


def level_values(values: Sequence[Any], codes: NDArray[np.float64]) -> NDArray[np.object_]:
    """A category's cells as `values`, whose last entry stands for missing."""
    return np.array(values, object)[np.nan_to_num(codes, nan=-1).astype(np.intp)]
