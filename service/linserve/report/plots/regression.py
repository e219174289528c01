"""How a regression's predictions and residuals fall."""

from collections.abc import Iterator
from functools import partial
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes

from linserve.arrays import Vector
from linserve.model import Card
from linserve.model.parts import Sample
from linserve.options import ALGORITHMS
from linserve.report.plots.canvas import FAINT, GUIDE, INK, Plot, identity_line, label, legend, points

SMALL_TABLE = 100


def plots(card: Card, sample: Sample) -> Iterator[Plot]:
    caption = "The closer the points lie to the dashed line, the better the model predicts."
    yield Plot("actual-predicted", "Actual against predicted", caption, partial(_against, card, sample))
    if max(len(sample.row), card.rows.used) <= SMALL_TABLE:
        caption = "Each row in the table’s order, joined to its prediction."
        yield Plot("by-row", "Actual and predicted by row", caption, partial(_by_row, card, sample))
    residuals = sample.target - _predicted(card, sample)
    # An exact fit leaves only rounding error, whose shape means nothing.
    if len(residuals) < 3 or np.ptp(residuals) <= 1e-13 * np.abs(sample.target).max():
        return
    unweighted = " Row weights are not applied here." if card.options.get("weights") else ""
    if ALGORITHMS[card.algorithm].method == "glm":
        # Raw residuals would form a funnel even under the right family, whose variance depends on the mean.
        residuals = np.sign(residuals) * np.sqrt(2 * card.family.loss(sample.scores, sample.target))
        caption = "Look for an even band around 0. A curve suggests a missing term, and a funnel another family."
        draw = partial(_residuals, card, sample, residuals, "deviance residual")
        yield Plot("residuals", "Deviance residuals", caption + unweighted, draw)
        return
    caption = "Look for an even band around 0. A curve suggests a missing term, and a funnel uneven errors."
    draw = partial(_residuals, card, sample, residuals, "actual − predicted")
    yield Plot("residuals", "Residuals", caption + unweighted, draw)
    caption = "Normal errors follow the dashed line. Where the ends bend away, trust the intervals less."
    yield Plot("qq", "Q-Q plot of the residuals", caption + unweighted, partial(_quantiles, sample, residuals))


def _predicted(card: Card, sample: Sample) -> Vector:
    return card.family.mean(sample.scores)[:, 0]


def _against(card: Card, sample: Sample, axes: Axes) -> None:
    points(axes, _predicted(card, sample), sample.target, sample.held_out)
    identity_line(axes, "perfect prediction")
    label(axes, f"predicted {card.target}", f"actual {card.target}")
    legend(axes)


def _by_row(card: Card, sample: Sample, axes: Axes) -> None:
    row = sample.row.astype(np.float64) + 1
    if card.options.get("test_data"):
        # A separate test table counts its rows from 0 again.
        row[sample.held_out] += card.rows.read
    predicted = _predicted(card, sample)
    axes.vlines(row, sample.target, predicted, color=FAINT, linewidth=1)
    points(axes, row, sample.target, sample.held_out)
    axes.plot(row, predicted, "_", color=INK, markersize=min(11, 400 / len(row)), markeredgewidth=2, label="predicted")
    axes.locator_params("x", integer=True)
    label(axes, "row", card.target)
    legend(axes)


def _residuals(card: Card, sample: Sample, residuals: Vector, name: str, axes: Axes) -> None:
    points(axes, _predicted(card, sample), residuals, sample.held_out)
    axes.axhline(0, **GUIDE)
    label(axes, f"predicted {card.target}", name)
    legend(axes)


def _quantiles(sample: Sample, residuals: Vector, axes: Axes) -> None:
    """Blom's plotting positions, and a line through the quartiles as in R's qqline."""
    order, count = np.argsort(residuals), len(residuals)
    normal = np.array([NormalDist().inv_cdf((rank + 0.625) / (count + 0.25)) for rank in range(count)])
    points(axes, normal, residuals[order], sample.held_out[order])
    low, high = np.quantile(residuals, [0.25, 0.75])
    ends = normal[[0, -1]]
    axes.plot(ends, (low + high) / 2 + ends * (high - low) / 2 / NormalDist().inv_cdf(0.75), **GUIDE)
    label(axes, "normal quantile", "residual")
    legend(axes)
