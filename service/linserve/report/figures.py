"""Numbers as people read them. The console's figures.js follows the same rules in the browser."""

import math
import re
from collections.abc import Sequence

from linserve.model.metric_names import Metric

ABSENT = "–"
MINUS = "−"
# With this many significant digits, every float reads back as itself.
ALL_DIGITS = 17
# Digits past these are mostly the rounding error of a fit.
RELIABLE_DIGITS = 12


def figure(value: float | None, digits: int = 4) -> str:
    """`digits` significant digits, except that a whole part is never rounded: 1,234,567 and 0.001235."""
    if value is None or not math.isfinite(value):
        return ABSENT
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}".replace("-", MINUS)
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0.0:,.{digits}g}").replace("-", MINUS)


def digits_within(value: float, tolerance: float, fewest: int = 4) -> int:
    """The fewest significant digits at which rounding moves `value` by no more than `tolerance`."""
    enough = (n for n in range(fewest, ALL_DIGITS) if abs(float(f"{value:.{n}g}") - value) <= tolerance)
    return next(enough, ALL_DIGITS)


def interval(low: float | None, high: float | None, fewest: int = 4) -> str:
    """Two ends with the digits that show the width between them. Where no digits can, the centre ± half the width."""
    if low is None or high is None or not math.isfinite(high - low):
        return ABSENT
    width = high - low
    if width <= max(abs(low), abs(high)) * 10 ** (1 - RELIABLE_DIGITS):
        return f"{figure(low + width / 2, RELIABLE_DIGITS)} ± {figure(width / 2, 2)}"
    return " to ".join(interval_ends(low, high, fewest))


def interval_ends(low: float, high: float, fewest: int = 4) -> list[str]:
    """Each end, to within a hundredth of the width."""
    return [figure(end, digits_within(end, (high - low) / 100, fewest)) for end in (low, high)]


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.1%}"


def metric_figure(value: float | None, metric: Metric) -> str:
    if metric.style == "percent":
        return percent(value)
    if value is not None and metric.style == "fraction" and abs(value) <= 1:
        return f"{value:z.3f}".replace("-", MINUS)
    return figure(value)


def metric_interval(ends: Sequence[float] | None, metric: Metric) -> str:
    return " to ".join(metric_figure(end, metric) for end in ends) if ends else ABSENT


def p_value(value: float | None) -> str:
    return "< 0.0001" if value is not None and value < 1e-4 else figure(value, 2)
