"""The largest coefficients with their intervals, on a scale that lets them be compared."""

from collections.abc import Iterator, Sequence
from functools import partial

import msgspec
import numpy as np
from matplotlib.axes import Axes

from linserve.model.card import Coefficient
from linserve.report.effects import Effects
from linserve.report.plots.canvas import BLUE, GUIDE, Plot, label
from linserve.report.wording import shown, width_of

MOST_TERMS = 15


def plots(effects: Effects) -> Iterator[Plot]:
    largest = effects.slopes[:MOST_TERMS]
    if len(largest) < 2:
        return
    caption = "How far the prediction moves when a term rises by one standard deviation."
    if not effects.comparable:
        caption = "Each is in its own input’s units, so their sizes cannot be compared."
    if any(c.low is not None for c in largest):
        caption += f" Lines are {100 * (effects.model.card.options.get('confidence') or 0.95):g}% intervals."
    if len(largest) < len(effects.slopes):
        caption += f" These are the largest {len(largest)} of {len(effects.slopes):,}."
    title = "Effects on one scale" if effects.comparable else "Largest coefficients"
    yield Plot("coefficients", title, caption, partial(_forest, effects, largest))


def _forest(effects: Effects, largest: Sequence[Coefficient], axes: Axes) -> None:
    card, places = effects.model.card, np.arange(len(largest))
    scale = np.array([effects.deviation(c.term) for c in largest])
    estimate, low, high = np.array([(c.estimate, c.low, c.high) for c in largest], float).T * scale
    known = np.isfinite(low + high)
    axes.axvline(0, **GUIDE)
    if known.any():
        axes.hlines(places[known], low[known], high[known], color=BLUE, linewidth=2)
        axes.plot(estimate, places, "o", color=BLUE, markersize=7, markeredgewidth=0)
    else:
        axes.barh(places, estimate, min(0.62, 0.12 * len(largest)), color=BLUE)
        axes.use_sticky_edges = False
    axes.set_yticks(places, [_name(c) for c in largest])
    axes.set_ylim(len(largest) - 0.4, -0.6)
    axes.locator_params("x", nbins=5)
    moved = shown(card.target, 20) if not card.classes else "log-odds" if len(card.classes) == 2 else "score"
    label(axes, f"change in {moved}" if effects.comparable else "estimate")


def _name(coefficient: Coefficient) -> str:
    if coefficient.label is msgspec.UNSET:
        return shown(coefficient.term, 24)
    term = shown(coefficient.term, 18)
    return f"{term} ({shown(coefficient.label, 28 - width_of(term))})"
