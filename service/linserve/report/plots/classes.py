"""How well a classifier ranks, how well its probabilities are calibrated, and which classes it mixes up."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from linserve.arrays import Mask, Matrix, Vector
from linserve.families.links import probabilities
from linserve.model import Card
from linserve.model.card import Label
from linserve.model.parts import Sample
from linserve.report.classes import sampled_metrics
from linserve.report.figures import figure
from linserve.report.plots.canvas import BLUE, GUIDE, ORANGE, QUIET, Plot, label, legend, series
from linserve.report.wording import shown, shown_apart, width_of

FIFTHS = np.arange(1, 5) / 5
FEWEST_IN_GROUP = 10
FEW_CLASSES = 7


class Side(NamedTuple):
    name: str
    colour: str
    marker: str
    rows: Mask


def plots(card: Card, sample: Sample) -> Iterator[Plot]:
    classes, probs = card.classes or [], probabilities(sample.scores)
    both = Side("train", BLUE, "o", ~sample.held_out), Side("test", ORANGE, "D", sample.held_out)
    sides = [side for side in both if side.rows.any()]
    ranked = [side for side in sides if np.ptp(sample.target[side.rows])]
    better = "The nearer the top left corner, the better; the dashed line is guessing."
    if card.family.outputs == 1:
        k = card.family.positive_class or 0
        stated, happened = probs[:, k], sample.target if k else 1 - sample.target
        outcome = f"share that are {shown(classes[k], 18)}"
        if ranked:
            caption = f"Finding “{shown(classes[k], 40)}” at every threshold. {better}"
            evidence = sample.scores[:, 0] * (2 * k - 1)
            yield Plot("roc", "ROC curve", caption, partial(_two_class_roc, evidence, happened, ranked))
    else:
        stated, happened = probs.max(axis=1), (probs.argmax(axis=1) == sample.target).astype(float)
        outcome = "share that are right"
        if ranked:
            caption = f"Each class against the rest on {ranked[-1].name} rows, the weakest first. {better}"
            draw = partial(_one_against_rest, classes, sample, probs, ranked[-1].rows)
            yield Plot("roc", "ROC curves", caption, draw)
    caption = "Rows grouped by predicted probability. On the dashed line, a stated 70% comes true 70% of the time."
    yield Plot("calibration", "Calibration", caption, partial(_calibration, stated, happened, sides, outcome))


def confusion(card: Card, sample: Sample | None) -> Iterator[Plot]:
    """The card has the counts. Where one from release 0.2.0 has no test rows, the sample's training rows stand in."""
    classes, rows = card.classes or [], "Test rows" if card.metrics.test else "Training rows"
    size = len(classes)
    if not (counted := card.metrics.confusion or sampled_metrics(card, sample).get("confusion")):
        return
    counts = np.array(counted, float)
    caption = f"{rows} by actual and predicted class; the diagonal is right. Shading is the share of the actual class."
    yield Plot("confusion", "Confusion matrix", caption, partial(_matrix, classes, counts), size > FEW_CLASSES)


def roc_curve(evidence: Vector, is_positive: Vector) -> tuple[Vector, Vector]:
    """The false and true positive rates as the threshold falls. Tied rows enter together."""
    rank = np.unique(-evidence, return_inverse=True)[1]
    false, true = (np.append(0.0, np.bincount(rank, side).cumsum()) for side in (1.0 - is_positive, is_positive))
    return false / false[-1], true / true[-1]


def calibration_curve(stated: Vector, happened: Vector) -> tuple[Vector, Vector]:
    """The mean probability and the observed share in each group of rows.

    Fifths of the rows alone would hide the few confident ones of a rare class, and fifths of the scale would lump
    all the others. So both cut, wherever that leaves enough rows on each side.
    """
    edges = [-np.inf]
    for edge in np.union1d(np.quantile(stated, FIFTHS), FIFTHS):
        if min(np.sum((edges[-1] < stated) & (stated <= edge)), np.sum(stated > edge)) >= FEWEST_IN_GROUP:
            edges.append(edge)
    group = np.searchsorted(edges[1:], stated)
    sizes = np.bincount(group)
    return np.bincount(group, stated) / sizes, np.bincount(group, happened) / sizes


def _two_class_roc(evidence: Vector, is_positive: Vector, sides: Sequence[Side], axes: Axes) -> None:
    for name, colour, _, rows in sides:
        axes.plot(*roc_curve(evidence[rows], is_positive[rows]), color=colour, label=name)
    _unit_square(axes, "false positive rate", "true positive rate")
    legend(axes)


def _one_against_rest(classes: Sequence[Label], sample: Sample, probs: Matrix, rows: Mask, axes: Axes) -> None:
    target = sample.target[rows]
    curves = [(classes[k], *roc_curve(probs[rows, k], 1.0 * (target == k))) for k in np.unique(target).astype(int)]
    curves.sort(key=lambda curve: float(np.trapezoid(curve[2], curve[1])))
    legend(axes, series(axes, curves))
    _unit_square(axes, "false positive rate", "true positive rate")


def _calibration(stated: Vector, happened: Vector, sides: Sequence[Side], outcome: str, axes: Axes) -> None:
    for name, colour, marker, rows in sides:
        curve = calibration_curve(stated[rows], happened[rows])
        axes.plot(*curve, marker=marker, markersize=5, linewidth=1.5, color=colour, label=name)
    _unit_square(axes, "predicted probability", outcome)
    legend(axes)


def _unit_square(axes: Axes, x: str, y: str) -> None:
    axes.plot((0, 1), (0, 1), **GUIDE)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    label(axes, x, y)


def _matrix(classes: Sequence[Label], counts: Matrix, axes: Axes) -> None:
    size, cells = len(classes), list(np.ndindex(counts.shape))
    shares = np.nan_to_num(counts / counts.sum(axis=1, keepdims=True))
    corners = 0.475 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
    # Tints of one colour work on a light and on a dark page, where a colour map would not.
    hues = np.where(counts == 0, QUIET, np.where(np.eye(size), BLUE, ORANGE))
    tints = [to_rgba(str(hues[cell]), 0.07 + 0.53 * shares[cell]) for cell in cells]
    axes.add_collection(PolyCollection([corners + cell[::-1] for cell in cells], facecolors=tints, linewidths=0))
    font_size = 16 if size <= 3 else 11 if size <= 14 else 9
    for row, column in cells:
        if (count := float(counts[row, column])) or size <= FEW_CLASSES:
            text = figure(count, 3) if size <= 3 else _compact(count)
            axes.text(column, row, text, ha="center", va="center", size=font_size, in_layout=False)
    names = shown_apart(classes, 14)
    axes.set_xticks(range(size), names)
    if size * max(map(width_of, names)) > 40:
        axes.set_xticklabels(names, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(size), names)
    axes.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), frame_on=False)
    axes.grid(False)
    label(axes, "predicted", "actual")


def _compact(count: float) -> str:
    """About four characters: 870, 12k, 3.4M."""
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if count >= unit:
            return figure(count / unit, 2) + suffix
    return figure(count, 2)
