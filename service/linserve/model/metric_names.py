"""Every metric that a card can hold: its name, its label for people, and which way is better.

Lists, reports, comparisons and the command line all read this table, so a new metric needs only a row here.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from linserve.model.card import Metrics


class Metric(NamedTuple):
    """`name` is the key in a card. A `fraction` is written as 0.923, and a `percent` as 92.3%.

    A `headline` metric appears in lists and at the top of a report. A `comparable` one means the same for versions
    with different rows and terms, so it can stand side by side.
    """

    name: str
    label: str
    better: Literal["higher", "lower"] | None = None
    style: Literal["number", "fraction", "percent"] = "number"
    headline: bool = False
    comparable: bool = False


# In the order that they are shown. The first that a model has is its score in a list.
METRICS = {
    metric.name: metric
    for metric in (
        Metric("r2", "R²", "higher", "fraction", headline=True, comparable=True),
        Metric("rmse", "RMSE", "lower", headline=True, comparable=True),
        Metric("mae", "Mean absolute error", "lower", comparable=True),
        Metric("accuracy", "Accuracy", "higher", "percent", headline=True, comparable=True),
        Metric("auc", "AUC", "higher", "fraction", headline=True, comparable=True),
        Metric("precision", "Precision", "higher", "percent", comparable=True),
        Metric("recall", "Recall", "higher", "percent", comparable=True),
        Metric("cost", "Cost", "lower"),
        Metric("adjusted_r2", "Adjusted R²", "higher", "fraction"),
        Metric("residual_std", "Residual standard error", "lower"),
        Metric("f_statistic", "F statistic"),
        Metric("deviance", "Deviance", "lower"),
        Metric("null_deviance", "Null deviance"),
        Metric("aic", "AIC", "lower"),
    )
}


class Measured(NamedTuple):
    """A metric's values on the training and the test rows, of which at least one exists."""

    metric: Metric
    train: float | None
    test: float | None

    @property
    def side(self) -> str:
        """The rows to quote when there is room for one value."""
        return "train" if self.test is None else "test"

    @property
    def value(self) -> float | None:
        return self.train if self.test is None else self.test


def with_values(*sides: Mapping[str, Any] | None) -> list[tuple[Metric, list[float | None]]]:
    """Each metric that is a finite number on some side, with its value on every side.

    One that the table lacks, as a later release may store, comes last and is labelled with its name.
    """
    names = dict.fromkeys([*METRICS, *(name for side in sides for name in side or ())])
    rows = ((name, [finite((side or {}).get(name)) for side in sides]) for name in names)
    return [
        (METRICS.get(name) or Metric(name, name), values)
        for name, values in rows
        if any(value is not None for value in values)
    ]


def measured(metrics: Metrics) -> list[Measured]:
    return [Measured(metric, *values) for metric, values in with_values(metrics.train, metrics.test)]


def finite(value: object) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None
