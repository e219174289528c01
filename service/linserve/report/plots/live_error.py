"""Live error by day: a line for each version, beside what its card promised."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, DateFormatter, DayLocator
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from linserve.feedback.report import Performance, VersionPerformance, headline_metrics
from linserve.model.metric_names import Metric, finite
from linserve.report.plots.canvas import GUIDE, SERIES, Plot, RenderedPlot, draw, label, legend

# Beyond the newest versions, which have a colour each, the lines are grey.
MOST_NAMED = 4
FEW_DAYS, MARKED_DAYS = 5, 45


def draw_live_error(report: Performance) -> list[RenderedPlot]:
    return [draw(plot) for plot in _plots(report)]


def _plots(report: Performance) -> Iterator[Plot]:
    for metric in headline_metrics(report):
        if all(finite(period.metrics.get(metric.name)) is None for period in report.periods):
            continue
        if metric.name == "bias":
            caption = "The mean of prediction minus outcome. Above the dashed line, the model predicts too much."
        else:
            direction = f" {metric.better.title()} is better." if metric.better else ""
            caption = f"A dashed line is what the version's card promised.{direction}"
        yield Plot(f"live-{metric.name}", f"{metric.label} by day", caption, partial(_by_day, report, metric))


def _by_day(report: Performance, metric: Metric, axes: Axes) -> None:
    days = np.array([period.day for period in report.periods], "M8[D]")
    values = np.array([finite(period.metrics.get(metric.name)) for period in report.periods], float)
    numbers = np.array([period.version for period in report.periods])
    span = int((days.max() - days.min()).astype(int))
    named: Sequence[VersionPerformance] = report.versions[-MOST_NAMED:]
    entries = []
    for version in report.versions:
        own = numbers == version.version
        colour = SERIES[len(named) - 1 - named.index(version)] if version in named else GUIDE["color"]
        marker = "o" if span <= MARKED_DAYS or own.sum() == 1 else ""
        (line,) = axes.plot(days[own], values[own], color=colour, marker=marker, markersize=4.5)
        line.set_label(f"version {version.version}")
        entries += [line] if version in named else []
        if (promised := finite(version.promised.get(metric.name))) is not None:
            # Half a day each way, so that a version with a single day has a line too.
            ends = days[own][[0, -1]] + np.array([-12, 12], "m8[h]")
            axes.plot(ends, [promised] * 2, **GUIDE)[0].set_color(colour)
    if metric.name == "bias":
        axes.axhline(0, **GUIDE)
    else:
        entries.append(Line2D([], [], label="promised", **GUIDE))
    if metric.better == "lower":
        axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    if metric.style == "percent":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _date_axis(axes, days, span)
    label(axes, "", metric.label)
    legend(axes, entries)


def _date_axis(axes: Axes, days: np.ndarray, span: int) -> None:
    locator = DayLocator() if span <= FEW_DAYS else AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(DateFormatter("%d %b" if span < 365 else "%b %Y"))  # type: ignore[no-untyped-call]
    axes.set_xlim(*(days[[0, -1]] + np.array([-14, 14], "m8[h]")))
