"""A model of one input, drawn over its data."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from linserve.arrays import Matrix, Vector
from linserve.model import Model
from linserve.model.parts import Sample
from linserve.model.prediction import PredictOptions, predict
from linserve.options import ALGORITHMS
from linserve.report.plots.canvas import BLUE, INK, Plot, identity_line, label, legend, name_axes, points, series
from linserve.report.wording import shown, shown_apart
from linserve.terms.transforms import MISSING_LEVEL

MOST_LEVELS = 14
STEPS = 200


def plots(model: Model, sample: Sample) -> Iterator[Plot]:
    card = model.card
    column, level = card.inputs[0], card.confidence
    if len(card.inputs) > 1 or np.isnan(sample.columns[column.name]).all():
        return
    if card.family.has_classes:
        if column.type != "category":
            caption = "The predicted probability as the input changes."
            caption += " Rows lie at 0 or 1, by their class." if card.family.outputs == 1 else ""
            yield Plot("fit", "Fitted probability", caption, partial(_probabilities, model, sample))
        return
    caption = "The model over the rows it was fitted on."
    if model.parameters.has_intervals:
        caption = f"About {100 * level:g}% of new rows should fall within the interval."
    if ALGORITHMS[card.algorithm].compares_methods:
        caption = "Two methods that agree give a fitted line on the identity line."
    if card.options.get("weights") and model.parameters.interval_model:
        caption += " That is for a row of weight 1."
    if column.type == "category":
        caption += f" These are the {MOST_LEVELS} commonest levels." if column.slots > MOST_LEVELS else ""
        yield Plot("fit", "Data and fitted values", caption, partial(_levels, model, sample, level))
    else:
        yield Plot("fit", "Data and fitted line", caption, partial(_line, model, sample, level))


def _fit_at(model: Model, x: Vector, level: float) -> tuple[Vector, Matrix | None]:
    answer = predict(model, x[:, None], PredictOptions(interval=level if model.parameters.has_intervals else None))
    return answer.predictions, answer.intervals


def _across(x: Vector) -> Vector:
    return np.linspace(np.nanmin(x), np.nanmax(x), STEPS)


def _line(model: Model, sample: Sample, level: float, axes: Axes) -> None:
    column = model.card.inputs[0]
    x = sample.columns[column.name]
    grid = _across(x)
    fit, interval = _fit_at(model, grid, level)
    points(axes, x, sample.target, sample.held_out)
    axes.plot(grid, fit, color=INK, label="fit")
    if interval is not None:
        name = f"{100 * level:g}% prediction interval"
        axes.fill_between(grid, interval[:, 0], interval[:, 1], color=BLUE, alpha=0.13, linewidth=0, label=name)
    if ALGORITHMS[model.card.algorithm].compares_methods:
        identity_line(axes, "identity")
    name_axes(axes, column, model.card.target)
    legend(axes)


def _levels(model: Model, sample: Sample, level: float, axes: Axes) -> None:
    column = model.card.inputs[0]
    codes = np.nan_to_num(sample.columns[column.name], nan=len(column.levels))
    seen, counts = np.unique(codes[codes >= 0], return_counts=True)
    chosen = np.sort(seen[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
    kept, places = np.isin(codes, chosen), np.arange(len(chosen))
    spread_out = np.searchsorted(chosen, codes[kept]) + np.random.default_rng(0).uniform(-0.22, 0.22, kept.sum())
    points(axes, sample.target[kept], spread_out, sample.held_out[kept])
    fit, interval = _fit_at(model, np.where(chosen < len(column.levels), chosen, np.nan), level)
    axes.plot(fit, places, "|", color=INK, markersize=min(30, 170 / len(chosen)), markeredgewidth=2.5, label="fit")
    if interval is not None:
        low, high = interval.T
        name = f"{100 * level:g}% prediction interval"
        axes.barh(places, high - low, 0.7, low, color=BLUE, alpha=0.13, label=name)
        axes.use_sticky_edges = False
    names = (*column.levels, MISSING_LEVEL)
    axes.set_yticks(places, shown_apart((names[int(code)] for code in chosen), 18))
    axes.set_ylim(len(chosen) - 0.5, -0.5)
    axes.grid(False, axis="y")
    label(axes, model.card.target, column.name)
    legend(axes)


def _probabilities(model: Model, sample: Sample, axes: Axes) -> None:
    column, classes = model.card.inputs[0], model.card.classes or []
    x = sample.columns[column.name]
    grid = _across(x)
    probs = predict(model, grid[:, None]).probabilities
    assert probs is not None
    is_binary = model.card.family.outputs == 1
    if is_binary:
        points(axes, x, sample.target, sample.held_out)
        axes.plot(grid, probs[:, 1], color=INK, label="fit")
        legend(axes)
    else:
        likeliest = np.argsort(-probs.max(axis=0), kind="stable")
        legend(axes, series(axes, [(classes[k], grid, probs[:, k]) for k in likeliest]))
    name_axes(axes, column, f"probability of {shown(classes[1], 18)}" if is_binary else "probability")
