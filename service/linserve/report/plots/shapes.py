"""The plots of a model with curves: each curve with its band, each category's levels, and each pair as a heat map."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator

from linserve.arrays import Matrix, Vector
from linserve.families.links import LOG
from linserve.model import Card
from linserve.model.parts import Sample
from linserve.report.figures import figure
from linserve.report.plots.canvas import BLUE, FAINT, GUIDE, ORANGE, SERIES, Plot, label, legend, name_axes, series
from linserve.report.shapes import Scale, TermShape, commonest
from linserve.report.text.sentences import with_names
from linserve.report.text.shape_sentences import shape_sentence
from linserve.report.wording import shown, shown_apart, width_of
from linserve.terms.transforms import Season
from linserve.terms.transforms.calendar import Month

MOST_SINGLES, MOST_PAIRS = 40, 20
MOST_PAIR_LEVELS = 14
LONGEST_TARGET = 18
Z = 1.96
BINS = 48
# In points.
CURVE_HEIGHT, ROW_HEIGHT, AXIS_HEIGHT, LEGEND_HEIGHT = 240, 17, 70, 70
# The histogram's share of a plot's height.
HISTOGRAM_SHARE = 0.13
# Every plot spans at least this share of the largest effect's range, so that a small effect looks small.
LEAST_SPAN = 0.25
# The tints of each sign in a heat map, and the steps that a curve's axis there has at least.
TINTS, STEPS = 8, 16


def plots(card: Card, shapes: Sequence[TermShape], sample: Sample | None) -> Iterator[tuple[TermShape, Plot]]:
    """The most important first. Without the sample, the data's spread comes from the model's own shares."""
    singles = [shape for shape in shapes if len(shape.scales) == 1][:MOST_SINGLES]
    pairs = [shape for shape in shapes if len(shape.scales) == 2 and not shape.term.factors][:MOST_PAIRS]
    span = LEAST_SPAN * max((float(np.ptp(s.values)) for s in singles[:3] if not s.term.factors), default=0)
    for number, shape in enumerate(singles, 1):
        scale, least = shape.scales[0], 0 if shape.term.factors else span
        caption = shape_sentence(card, shape)
        if shape.baseline is not None:
            caption += with_names(" Effects and intervals here are measured from {}.", shape.baseline)
        if scale.is_ordered:
            draw, height = partial(_curve, card, shape, sample, least), CURVE_HEIGHT
        else:
            rows = len(shape.drawn)
            caption += f" These are the {rows} commonest." if rows < len(scale.kept) else ""
            draw, height = partial(_levels, card, shape, least), max(AXIS_HEIGHT + ROW_HEIGHT * rows, CURVE_HEIGHT)
        height += LEGEND_HEIGHT * (card.family.outputs > 1)
        yield shape, Plot(f"effect-{number}", shown(shape.name, 80), caption, draw, height=height)
    for number, shape in enumerate(pairs, 1):
        caption = shape_sentence(card, shape)
        if any(not scale.is_ordered and len(scale.kept) > MOST_PAIR_LEVELS for scale in shape.scales):
            caption += f" These are the {MOST_PAIR_LEVELS} commonest levels."
        yield shape, Plot(f"pair-{number}", shown(shape.name, 80), caption, partial(_heat_map, card, shape))


def _curve(card: Card, shape: TermShape, sample: Sample | None, least_span: float, axes: Axes) -> None:
    scale = shape.scales[0]
    x, outputs = scale.positions, _outputs(shape)
    axes.axhline(0, **GUIDE)
    lines = series(axes, [((card.classes or [""])[k], x, shape.values[:, k]) for k in outputs])
    for k, colour in zip(outputs, SERIES[: len(lines) - (len(outputs) > len(SERIES))], strict=False):
        values, margins = shape.values[:, k], Z * shape.errors[:, k]
        axes.fill_between(x, values - margins, values + margins, color=colour, alpha=0.16 / len(lines) ** 0.5, lw=0)
        if not scale.is_continuous:
            axes.plot(x, values, "o", color=colour, markersize=5, markeredgewidth=0)
    low, high = _limits(shape.values, shape.errors, least_span)
    axes.set_ylim(low - (high - low) * 1.2 * HISTOGRAM_SHARE, high)
    _histogram(axes, shape, sample)
    name_axes(axes, scale.column, _effect_name(card, shape))
    if isinstance(scale.basis, Season):
        months = [month for month in range(0, 12, 1 + (np.ptp(x) > 0.6)) if x[0] <= month / 12 + 1e-9 <= x[-1]]
        axes.set_xticks(np.divide(months, 12), [Month.names[month] for month in months])
        axes.set_xlabel("time of year")
    elif not scale.is_continuous:
        places = range(0, len(x), 1 + len(x) // 13)
        axes.set_xticks(x[places], [scale.label(place) for place in places])
        axes.set_xlabel(shown(scale.name, 50))
    _effect_ticks(card, shape, axes.yaxis)
    legend(axes, lines)


def _histogram(axes: Axes, shape: TermShape, sample: Sample | None) -> None:
    """A histogram of the rows along the foot of the plot."""
    scale = shape.scales[0]
    x, weights = scale.positions, shape.shares
    ends = x[0], x[-1]
    if sample is not None and scale.is_continuous:
        cells = sample.columns[scale.column.name]
        x = scale.basis.position(cells[~np.isnan(cells)], scale.column)
        weights = np.ones(len(x))
    bins = BINS
    if 1 <= np.ptp(ends) < 10 * BINS and (x == x.round()).all():
        # Each bin gets as many whole numbers, or the bars would look like a comb.
        width = np.ceil((np.ptp(ends) + 1) / BINS)
        bins = int(np.ceil((np.ptp(ends) + 1) / width))
        ends = np.round(ends[0]) - 0.5, np.round(ends[0]) - 0.5 + bins * width
    # As shares of the range, since bins of a narrow range far from 0 cannot be told apart.
    counts, edges = np.histogram((x - ends[0]) / np.ptp(ends), bins, (0, 1), weights=weights)
    heights, foot = HISTOGRAM_SHARE * counts / (counts.max() or 1), axes.get_xaxis_transform()
    edges, heights = ends[0] + edges * np.ptp(ends), np.append(heights, 0)
    axes.fill_between(edges, heights, step="post", transform=foot, color=FAINT, alpha=0.55, linewidth=0)


def _levels(card: Card, shape: TermShape, least_span: float, axes: Axes) -> None:
    chosen = shape.drawn
    chosen = chosen[np.argsort(-shape.heights[chosen], kind="stable")]
    outputs, rows = _outputs(shape)[: len(SERIES)], np.arange(len(chosen))
    offsets = (np.arange(len(outputs)) - (len(outputs) - 1) / 2) * 0.6 / len(outputs)
    names = shown_apart(((card.classes or [""])[k] for k in outputs), 25)
    axes.axvline(0, **GUIDE)
    dots = []
    for k, colour, offset, name in zip(outputs, SERIES, offsets, names, strict=False):
        values, margins = shape.values[chosen, k], Z * shape.errors[chosen, k]
        axes.hlines(rows + offset, values - margins, values + margins, color=colour, linewidth=2, alpha=0.4)
        dots += axes.plot(values, rows + offset, "o", color=colour, markersize=6, markeredgewidth=0, label=name)
    axes.set_xlim(_limits(shape.values[chosen], shape.errors[chosen], least_span))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_yticks(rows, shown_apart(map(shape.scales[0].label, chosen), 24))
    shares = [f"{share:.0%}" if share >= 0.005 else "<1%" for share in shape.shares[chosen]]
    margin = axes.secondary_yaxis("right")
    margin.set_yticks(rows, shares)
    margin.spines["right"].set_visible(False)
    axes.locator_params("x", nbins=5)
    label(axes, _effect_name(card, shape))
    _effect_ticks(card, shape, axes.xaxis)
    legend(axes, dots)


def _heat_map(card: Card, shape: TermShape, axes: Axes) -> None:
    """Knots are evenly spaced, so that the picture gives most room to where the rows are. No rows leave a blank."""
    values, shares, scales = shape.heights, shape.shares, shape.scales
    # Names fit better on the vertical axis.
    if (scales[1].is_ordered, len(scales[1].kept)) > (scales[0].is_ordered, len(scales[0].kept)):
        values, shares, scales = values.T, shares.T, scales[::-1]
    across, up = (_resampler(scale, shares.sum(axis=1 - n)) for n, scale in enumerate(scales))
    values = across @ values @ up.T
    is_reached = (across > 0.49) @ shares @ (up > 0.49).T > 0
    # A few extreme cells would leave all the others pale.
    largest = float(np.quantile(np.abs(values[is_reached]), 0.98)) or 1.0
    largest = float(MaxNLocator(TINTS, steps=[1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10]).tick_values(0, largest)[1]) * TINTS
    tints = np.where(is_reached, np.rint(TINTS * values / largest).clip(-TINTS, TINTS), np.nan)
    for tint in np.unique(tints[is_reached]):
        squares = [Path.unit_rectangle().vertices + corner for corner in np.argwhere(tints == tint) - 0.5]
        outline = Path.make_compound_path(*(Path(square, closed=True) for square in squares))
        axes.add_artist(PathPatch(outline, **_tint(tint)))
    axes.set(xlim=(-0.5, len(across) - 0.5), ylim=(-0.5, len(up) - 0.5))
    axes.grid(False)
    _heat_ticks(axes.xaxis, scales[0], across, 44)
    _heat_ticks(axes.yaxis, scales[1], up, None)
    label(axes, scales[0].name, scales[1].name)
    keys = range(-TINTS, TINTS + 1, TINTS // 2)
    legend(axes, [Patch(label=_change(card, tint * largest / TINTS), **_tint(tint)) for tint in keys])


def _resampler(scale: Scale, shares: Vector) -> Matrix:
    """A matrix with a row for each step of a heat map's axis, which holds the share of each knot or level in it."""
    size = len(shares)
    if not scale.is_ordered:
        return np.eye(size)[commonest(shares, MOST_PAIR_LEVELS)[::-1]]
    between = -(-STEPS // size) if scale.is_continuous else 1
    places = np.arange((size - 1) * between + 1) / between
    hats: Matrix = np.maximum(1 - np.abs(places[:, None] - np.arange(size)), 0)
    return hats


def _heat_ticks(axis: Axis, scale: Scale, resampler: Matrix, characters: int | None) -> None:
    """`characters` is the room for all the labels, on an axis where they stand side by side."""
    steps, places = np.nonzero(resampler == 1)
    labels = shown_apart(map(scale.label, places.tolist()), 18)
    if scale.is_ordered:
        most = 8 if characters is None else characters // (max(map(len, labels)) + 1)
        stride = -(-len(labels) // max(most, 2))
        steps, labels = steps[::stride], labels[::stride]
    axis.set_ticks(steps, labels)
    if characters and not scale.is_ordered and len(labels) * max(map(len, labels)) > characters:
        for text in axis.get_ticklabels():
            text.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")


def _tint(tint: float) -> dict[str, Any]:
    colour = BLUE if tint > 0 else ORANGE if tint < 0 else FAINT
    return {"facecolor": colour, "alpha": 0.1 + 0.85 * abs(tint) / TINTS, "linewidth": 0}


def _outputs(shape: TermShape) -> list[int]:
    """In the classes' order, so that each keeps its colour; where there are too many, those that move most first."""
    count = shape.values.shape[-1]
    return list(range(count)) if count <= len(SERIES) else np.argsort(-shape.values.std(axis=0)).tolist()


def _limits(values: Vector, errors: Vector, least_span: float) -> tuple[float, float]:
    """Around the values and 0. A band may be cut off where it is wider than the values' own range."""
    low, high = min(float(values.min()), 0), max(float(values.max()), 0)
    reach = max(high - low, least_span) / 2
    low = max(min(float((values - Z * errors).min()), low), low - reach)
    high = min(max(float((values + Z * errors).max()), high), high + reach)
    margin = max(least_span - (high - low), 0) / 2 + 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def _multiplies(card: Card, shape: TermShape) -> bool:
    return card.family.link is LOG and not shape.term.factors


def _effect_name(card: Card, shape: TermShape) -> str:
    target = card.target if width_of(card.target) <= LONGEST_TARGET else "prediction"
    if shape.term.factors:
        return f"slope of {shown(':'.join(map(str, shape.term.factors)), 20)}"
    if _multiplies(card, shape):
        return f"factor on {target}"
    if card.family.outputs > 1:
        return "change in score"
    if card.classes:
        return f"log-odds of {shown(card.classes[-1], 16)}"
    return f"change in {card.family.link.scale.format(target=target)}"


def _change(card: Card, score: float) -> str:
    return "×" + figure(float(np.exp(score)), 3) if card.family.link is LOG else "+" * (score > 0) + figure(score, 3)


def _effect_ticks(card: Card, shape: TermShape, axis: Axis) -> None:
    """Under a log link, round factors in place of their logarithms."""
    if not _multiplies(card, shape):
        return
    low, high = np.clip(axis.get_view_interval(), -600, 600)
    if high - low < 1.5:
        factors = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(np.exp(low), np.exp(high)))
    else:
        powers = 10.0 ** np.arange(np.floor(low / np.log(10)), high / np.log(10) + 1)
        factors = np.outer(powers, (1, 2, 5)).ravel() if high - low < 6 else powers[:: 1 + len(powers) // 8]
    axis.set_major_locator(FixedLocator(np.log(factors[factors > 0]).tolist()))
    axis.set_major_formatter(FuncFormatter(lambda score, _: "×" + figure(float(np.exp(score)), 6)))
