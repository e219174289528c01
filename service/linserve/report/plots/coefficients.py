"""The largest coefficients with their intervals, on a scale that lets them be compared."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
from matplotlib.axes import Axes

from linserve.model.card import Coefficient
from linserve.report.effects import Effects
from linserve.report.plots.canvas import BLUE, COLOURS, GUIDE, Plot, label
from linserve.report.wording import shown, shown_apart, width_of

MOST_TERMS = 15
# In characters. Names that do not fit beside the plot stand above their lines, which are then ROW_HEIGHT points apart.
BESIDE, ABOVE = 24, 60
ROW_HEIGHT, AXIS_HEIGHT = 30, 60


def plots(effects: Effects) -> Iterator[Plot]:
    largest = effects.slopes[:MOST_TERMS]
    if len(largest) < 2:
        return
    caption = "How far the prediction moves when a term rises by one standard deviation."
    if not effects.comparable:
        caption = "Each is in its own input’s units, so their sizes cannot be compared."
    if effects.reference is not None:
        caption += f" The class in brackets is measured against {shown(effects.reference, 40)}."
    if any(c.low is not None for c in largest):
        caption += f" Lines are {100 * effects.model.card.confidence:g}% intervals."
    if len(largest) < len(effects.slopes):
        caption += f" These are the largest {len(largest)} of {len(effects.slopes):,}."
    title = "Effects on one scale" if effects.comparable else "Largest coefficients"
    names = _names(largest)
    above = max(map(width_of, names)) > BESIDE
    height = AXIS_HEIGHT + ROW_HEIGHT * len(names) if above else None
    yield Plot("coefficients", title, caption, partial(_forest, effects, largest, names, above), height=height)


def _forest(effects: Effects, largest: Sequence[Coefficient], names: Sequence[str], above: bool, axes: Axes) -> None:
    card, places = effects.model.card, np.arange(len(largest))
    scale = np.array([effects.deviation(c.term) for c in largest])
    estimate, low, high = np.array([(c.estimate, c.low, c.high) for c in largest], float).T * scale
    known = np.isfinite(low + high)
    axes.axvline(0, **GUIDE)
    if known.any():
        axes.hlines(places[known], low[known], high[known], color=BLUE, linewidth=2)
        axes.plot(estimate, places, "o", color=BLUE, markersize=7, markeredgewidth=0)
    else:
        axes.barh(places, estimate, 0.3 if above else min(0.62, 0.12 * len(largest)), color=BLUE)
        axes.use_sticky_edges = False
    axes.set_yticks(places, [""] * len(names) if above else names)
    across, ground = axes.get_yaxis_transform(), {"facecolor": COLOURS["card"], "linewidth": 0, "pad": 1}
    for place, name in enumerate(names if above else ()):
        axes.text(0, place - 0.29, name, transform=across, size=11, bbox=ground, in_layout=False)
    axes.set_ylim(len(largest) - 0.4, -0.8 if above else -0.6)
    axes.locator_params("x", nbins=5)
    is_relative = card.family.outputs == 1 or effects.reference is not None
    moved = card.family.link.scale.format(target=shown(card.target, 20)) if is_relative else "score"
    label(axes, f"change in {moved}" if effects.comparable else "estimate")


def _names(coefficients: Sequence[Coefficient]) -> list[str]:
    terms = [c.term for c in coefficients]
    if coefficients[0].label is msgspec.UNSET:
        return shown_apart(terms, ABOVE)
    labels = [f" ({label})" for label in shown_apart((c.label for c in coefficients), ABOVE // 3)]
    room = ABOVE - max(map(width_of, labels))
    return [term + label for term, label in zip(shown_apart(terms, room), labels, strict=True)]
