"""Figures, dates and names as people read them on a page."""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from linserve.model.card import Metrics
from linserve.terms.levels import spelled

ABSENT = "–"
ALGORITHMS = {
    "linear": "Linear regression",
    "ridge": "Ridge regression",
    "lasso": "Lasso",
    "elastic_net": "Elastic net",
    "deming": "Deming regression",
    "logistic": "Logistic regression",
}
METRICS = {
    "r2": "R²",
    "adjusted_r2": "Adjusted R²",
    "rmse": "RMSE",
    "mae": "Mean absolute error",
    "residual_std": "Residual standard error",
    "f_statistic": "F statistic",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "precision": "Precision",
    "recall": "Recall",
    "cost": "Cost",
    "deviance": "Deviance",
    "null_deviance": "Null deviance",
    "aic": "AIC",
}
SHARES = ("accuracy", "precision", "recall")
# XML forbids some of these, and the others would reorder the text around them.
UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Measured(NamedTuple):
    name: str
    train: float | None
    test: float | None


def figure(value: float | None, digits: int = 4) -> str:
    """`digits` significant digits, except that a whole part is never rounded: 1,234,567 and 0.001235."""
    if value is None or not math.isfinite(value):
        return ABSENT
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:,.0f}".replace("-", "−")
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value + 0.0:,.{digits}g}").replace("-", "−")


def metric(value: float | None, name: str) -> str:
    if value is not None and name in SHARES:
        return f"{value:.1%}"
    if value is not None and name in ("r2", "adjusted_r2", "auc") and abs(value) <= 1:
        return f"{value:.3f}".replace("-", "−")
    return figure(value)


def p_value(value: float | None) -> str:
    return "< 0.0001" if value is not None and value < 1e-4 else figure(value, 2)


def measured(metrics: Metrics) -> list[Measured]:
    """The metrics that have a figure on either side, the headline one first."""
    test = metrics.test or {}
    every = (Measured(name, metrics.train.get(name), test.get(name)) for name in METRICS)
    return [one for one in every if one.train is not None or one.test is not None]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def moment(timestamp: str) -> str:
    return datetime.fromisoformat(timestamp).strftime("%d %b %Y, %H:%M UTC").lstrip("0")


def shown(value: object, width: int = 200) -> str:
    """A user's name or label, cut in the middle to `width` columns. A Chinese character takes two."""
    text = UNSHOWABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", spelled(value))
    if len(text) <= width and width_of(text) <= width:
        return text
    return _start(text, width // 2) + "…" + _start(text[::-1], (width - 1) // 2)[::-1]


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _start(text: str, width: int) -> str:
    text = text[:width]
    while width_of(text) > width:
        text = text[:-1]
    return text


FILTERS: dict[str, Callable[..., Any]] = {
    "figure": figure,
    "metric": metric,
    "p_value": p_value,
    "measured": measured,
    "counted": counted,
    "moment": moment,
    "shown": shown,
    "metric_name": METRICS.get,
    "algorithm_name": ALGORITHMS.get,
}
