"""The look that all plots share, and the way from a drawing function to SVG."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, LogLocator, MaxNLocator, NullLocator, ScalarFormatter
from numpy.typing import NDArray

from linserve.arrays import Vector
from linserve.report.figures import figure
from linserve.report.plots.svg import Svg
from linserve.report.style import light_colours
from linserve.report.wording import shown, shown_apart, width_of
from linserve.terms.inputs import Input

COLOURS = light_colours()
INK, QUIET, FAINT, LINE, BLUE, ORANGE = (COLOURS[name] for name in ("ink", "quiet", "faint", "line", "blue", "orange"))
SERIES = [COLOURS[name] for name in ("blue", "orange", "green", "purple", "red", "cyan")]
GUIDE: dict[str, Any] = {"color": QUIET, "linewidth": 1, "linestyle": (0, (4, 3))}
# In points. Text at this size is readable both in half a desktop's width and on a phone.
USUAL, WIDE = (420, 300), (680, 580)
# A plot of over this height can stand beside two others.
TALL = 430
# In characters, counting six for each entry's key.
LEGEND_WIDTH = 62
# Values that span more than this factor are drawn on a log scale.
STEEP = 10
# Days from 1970 to the years 1 and 9999, between which matplotlib can write a date.
CALENDAR = (-719_000, 2_932_000)
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "linserve",
    "text.parse_math": False,
    "font.size": 11.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.labelpad": 6,
    "axes.edgecolor": FAINT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.limits": (-4, 7),
    "grid.color": LINE,
    "legend.frameon": False,
    "legend.fontsize": 11,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 1.3,
    "legend.handletextpad": 0.5,
    "legend.borderaxespad": 0,
    "lines.linewidth": 2,
    **{f"axes.spines.{side}": False for side in ("top", "right", "left")},
    **{f"{axis}tick.labelcolor": QUIET for axis in "xy"},
    **{f"{axis}tick.labelsize": 11 for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
    **{f"{axis}tick.major.pad": 6 for axis in "xy"},
}


class Plot(NamedTuple):
    """A plot that is yet to be drawn.

    `name` names its file. `caption` says how to read it. `height` is in points, for a plot that sets its own.
    """

    name: str
    title: str
    caption: str
    draw: Callable[[Axes], None]
    wide: bool = False
    height: int | None = None


class RenderedPlot(NamedTuple):
    """A plot as SVG. `inline` follows the page's theme. `file` stands alone, with a title, on white."""

    name: str
    title: str
    caption: str
    wide: bool
    inline: str
    file: str
    is_tall: bool


def draw(plot: Plot) -> RenderedPlot:
    # "default" first, so that nobody's matplotlibrc changes a report.
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings(), np.errstate(all="ignore"):
        # matplotlib only measures the text. The viewer draws it, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        width, height = WIDE if plot.wide else USUAL
        canvas = Figure((width / 72, (plot.height or height) / 72), dpi=72)
        FigureCanvasSVG(canvas)
        axes = canvas.add_subplot()
        axes.locator_params(nbins=7, steps=[1, 2, 5, 10])
        plot.draw(axes)
        _shorten_ticks(axes.xaxis)
        _shorten_ticks(axes.yaxis)
        # As the figure's own layout engine, this would make saving draw everything twice.
        ConstrainedLayoutEngine().execute(canvas)
        written = io.StringIO()
        canvas.savefig(written, format="svg", transparent=True)
    svg = Svg(written.getvalue(), plot.name, plot.title, COLOURS)
    return RenderedPlot(
        plot.name, plot.title, plot.caption, plot.wide, svg.inline(), svg.file(), (plot.height or 0) > TALL
    )


def _shorten_ticks(axis: Axis) -> None:
    """20k and 1.5M, where that loses nothing. Labels that stay long get fewer ticks."""
    low, high = sorted(axis.get_view_interval())
    size = max(-low, high)
    if not isinstance(axis.get_major_formatter(), ScalarFormatter):
        return
    if 1e4 <= size < 1e9 and high - low > size / 50:
        axis.set_major_formatter(EngFormatter(sep=""))
    elif isinstance(axis, XAxis) and not 0.02 < high - low < 1e4:
        axis.set_major_locator(MaxNLocator(4))


def label(axes: Axes, x: str, y: str = "") -> None:
    axes.set(xlabel=shown(x, 50), ylabel=shown(y, 34))


def name_axes(axes: Axes, column: Input, y: str) -> None:
    label(axes, column.name + (f" ({column.unit})" if column.unit else ""), y)
    low, high = axes.get_xlim()
    # matplotlib also counts days from 1970.
    if column.type == "date" and CALENDAR[0] < low < high < CALENDAR[1]:
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def legend(axes: Axes, entries: Sequence[Artist] | None = None) -> None:
    """Above the plot, where it hides no data. Labels that come from users need `entries`: a leading _ hides one."""
    entries = axes.get_legend_handles_labels()[0] if entries is None else entries
    labels = [str(entry.get_label()) for entry in entries]
    if len(entries) < 2:
        return
    sizes = [width_of(text) + 6 for text in labels]
    columns = len(labels) if sum(sizes) <= LEGEND_WIDTH else LEGEND_WIDTH // max(sizes)
    for key in axes.figure.legend(entries, labels, loc="outside upper right", ncols=columns).legend_handles:
        if isinstance(key, Line2D):
            key.set(alpha=1, markersize=6.5 if key.get_marker() in ("o", "D") else 11)


def points(axes: Axes, x: Vector, y: Vector, held_out: NDArray[np.bool_]) -> None:
    """Training rows as dots and test rows as diamonds, so that colour is not the only difference."""
    size, alpha = (6.5, 0.85) if len(x) <= 100 else (4.8, 0.6) if len(x) <= 600 else (3.6, 0.45)
    look: dict[str, Any] = {"linestyle": "", "markeredgewidth": 0, "alpha": alpha}
    if not held_out.all():
        axes.plot(x[~held_out], y[~held_out], marker="o", markersize=size, color=BLUE, label="train", **look)
    if held_out.any():
        axes.plot(x[held_out], y[held_out], marker="D", markersize=0.85 * size, color=ORANGE, label="test", **look)


def series(axes: Axes, lines: Sequence[tuple[object, Vector, Vector]]) -> list[Artist]:
    """A line for each (name, x, y). Past the number of colours, the rest are grey and share a legend entry."""
    named = len(lines) if len(lines) <= len(SERIES) else len(SERIES) - 1
    entries: list[Artist] = []
    names = shown_apart((name for name, _, _ in lines[:named]), LEGEND_WIDTH // 2 - 6)
    for name, (_, x, y), colour in zip(names, lines, SERIES, strict=False):
        entries += axes.plot(x, y, color=colour, label=name, zorder=3)
    rest = [axes.plot(x, y, color=FAINT, linewidth=1, label=f"{len(lines) - named} more") for _, x, y in lines[named:]]
    return entries + list(rest[0]) if rest else entries


def identity_line(axes: Axes, name: str) -> None:
    """y = x, with both axes widened to one range so that it is the diagonal."""
    ends = (*axes.get_xlim(), *axes.get_ylim())
    span = (min(ends), max(ends))
    axes.plot(span, span, label=name, **GUIDE)
    axes.set(xlim=span, ylim=span)


def logarithmic_if_steep(axes: Axes, axis: Axis, values: Sequence[float]) -> None:
    if not 0 < STEEP * min(values) < max(values):
        return
    (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log")
    axis.set_label_text(f"{axis.get_label_text()} (log scale)")
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)) if max(values) < 200 * min(values) else LogLocator(numticks=7))
    # matplotlib's own labels for such an axis are mathtext, which is off.
    axis.set_major_formatter(FuncFormatter(lambda value, _: figure(value, 3)))
    axis.set_minor_locator(NullLocator())
