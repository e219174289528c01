"""The difference between two versions in each metric, with its confidence interval.

The interval rests on each row's difference, so the noise that both versions share cancels.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from linserve.arrays import Matrix, Vector
from linserve.families import Family, Gaussian
from linserve.families.metrics.influence import Influence
from linserve.model import Card
from linserve.model.comparison import Difference
from linserve.model.metric_names import METRICS, finite
from linserve.training.validation.confidence import Units


@np.errstate(all="ignore")
def metric_differences(a: Card, b: Card, sides: Sequence[tuple[Matrix, Vector]], units: Units) -> dict[str, Difference]:
    as_numbers = bool(a.classes) != bool(b.classes)
    views = [_view(card, *side, as_numbers) for card, side in zip((a, b), sides, strict=True)]
    (of_a, by_a), (of_b, by_b) = (_measured(*view, units.counted) for view in views)
    differences: dict[str, Difference] = {}
    for name, metric in METRICS.items():
        values = finite(of_a.get(name)), finite(of_b.get(name))
        if values[0] is None or values[1] is None or name not in by_a.keys() & by_b.keys():
            continue
        if not _means_the_same(name, a, b) or any(
            values == (each.a, each.b) for each in differences.values() if name == "cost"
        ):
            continue
        gap = values[1] - values[0]
        by_row = gap + _linearised(by_b[name], units.counted) - _linearised(by_a[name], units.counted)
        low, high = units.interval(Influence(by_row, (-math.inf, math.inf)))
        if math.isfinite(low + high):
            winner: Literal["a", "b"] = "b" if (gap < 0) == (metric.better == "lower") else "a"
            low, high = min(low, gap), max(high, gap)
            differences[name] = Difference(
                name, values[0], values[1], gap, low, high, None if low <= 0 <= high else winner
            )
    return differences


def _view(card: Card, scores: Matrix, y: Vector, as_numbers: bool) -> tuple[Family, Matrix, Vector]:
    """Beside a regression, a classifier predicts the expected value of its classes."""
    if not (as_numbers and card.classes):
        return card.family, scores, y
    classes = np.array(card.classes, float)
    _, probabilities = card.family.predict(scores, classes, None)
    assert probabilities is not None
    return Gaussian(), probabilities @ classes[:, None], classes[y.astype(np.intp)]


def _measured(
    family: Family, scores: Matrix, y: Vector, weights: Vector
) -> tuple[dict[str, Any], dict[str, Influence]]:
    metrics = family.test_metrics([family.totals(scores, y, weights, scores, 1)], True)
    return metrics, dict(family.influences(scores, y, weights, True))


def _means_the_same(name: str, a: Card, b: Card) -> bool:
    if name == "cost":
        # Half the squared error says nothing that the RMSE does not.
        return a.family == b.family and not a.family.is_quadratic
    if name == "pinball":
        return a.options.get("quantile") == b.options.get("quantile")
    return not METRICS[name].of_positive or (a.classes, a.family.positive_class) == (b.classes, b.family.positive_class)


def _linearised(influence: Influence, weights: Vector) -> Vector:
    """How far each row moves the finished metric, by the delta method."""
    mean = float(weights @ influence.values / weights.sum())
    if not (step := 1e-6 * abs(mean)) or not math.isfinite(step):
        return influence.values - mean
    slope = (influence.finish(mean + step) - influence.finish(mean)) / step
    return slope * (influence.values - mean)
