"""Every metric that a card can hold: its name, its label for people, and which way is better.

Lists, reports, comparisons and the command line all read this table, so a new metric needs only a row here.
"""

import math
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from linserve.families import Family
from linserve.model.card import Metrics

INTERVAL_LEVEL = 0.95


class Metric(NamedTuple):
    """The description of one metric.

    `name` is the key in a card. A `fraction` is written as 0.923, and a `percent` as 92.3%.

    A `headline` metric appears in lists and at the top of a report. A `comparable` one means the same for versions
    with different rows and terms, so it can stand side by side. One that is `of_positive` describes the positive class,
    and one `at_threshold` changes with the threshold.
    """

    name: str
    label: str
    better: Literal["higher", "lower"] | None = None
    style: Literal["number", "fraction", "percent"] = "number"
    headline: bool = False
    comparable: bool = False
    of_positive: bool = False
    at_threshold: bool = False


# In the order that they are shown. The first that a model has is its score in a list.
METRICS = {
    metric.name: metric
    for metric in (
        Metric("pinball", "Pinball loss", "lower", headline=True, comparable=True),
        Metric("r2", "R²", "higher", "fraction", headline=True, comparable=True),
        Metric("rmse", "RMSE", "lower", headline=True, comparable=True),
        Metric("mae", "Mean absolute error", "lower", comparable=True),
        Metric("auc", "AUC", "higher", "fraction", headline=True, comparable=True),
        Metric("log_loss", "Log loss", "lower", headline=True, comparable=True),
        Metric("average_precision", "Average precision", "higher", "fraction", comparable=True, of_positive=True),
        Metric("precision", "Precision", "higher", "percent", comparable=True, of_positive=True, at_threshold=True),
        Metric("recall", "Recall", "higher", "percent", comparable=True, of_positive=True, at_threshold=True),
        Metric("accuracy", "Accuracy", "higher", "percent", comparable=True, at_threshold=True),
        Metric("cost", "Cost", "lower"),
        Metric("bias", "Bias"),
        Metric("coverage", "Interval coverage", style="percent"),
        Metric("adjusted_r2", "Adjusted R²", "higher", "fraction"),
        Metric("log_cost", "Cost of the logarithm", "lower"),
        Metric("log_r2", "R² of the logarithm", "higher", "fraction"),
        Metric("log_adjusted_r2", "Adjusted R² of the logarithm", "higher", "fraction"),
        Metric("residual_std", "Residual standard error", "lower"),
        Metric("f_statistic", "F statistic"),
        Metric("deviance", "Deviance", "lower"),
        Metric("null_deviance", "Null deviance"),
        Metric("dispersion", "Dispersion"),
        Metric("theta", "Theta"),
        Metric("aic", "AIC", "lower"),
    )
}


class Measured(NamedTuple):
    """A metric's values on the training and the test rows, of which at least one exists.

    `interval` is that of the test value, and `baseline` the test value of the best constant prediction.
    """

    metric: Metric
    train: float | None
    test: float | None
    interval: list[float] | None = None
    baseline: float | None = None

    @property
    def side(self) -> str:
        """The rows to quote when there is room for one value."""
        return "train" if self.test is None else "test"

    @property
    def value(self) -> float | None:
        return self.train if self.test is None else self.test


def with_values(*sides: Mapping[str, Any] | None) -> list[tuple[Metric, list[float | None]]]:
    """Each metric that is a finite number on some side, with its value on every side.

    One that the table lacks, as a later release may store, comes last and is labelled with its name. The cost is left
    out where it only repeats a loss that has a name.
    """
    names = dict.fromkeys([*METRICS, *(name for side in sides for name in side or ())])
    rows = {name: [finite((side or {}).get(name)) for side in sides] for name in names}
    if rows["cost"] in (rows["log_loss"], rows["pinball"]):
        del rows["cost"]
    return [
        (METRICS.get(name) or Metric(name, name), values)
        for name, values in rows.items()
        if any(value is not None for value in values)
    ]


def measured(metrics: Metrics) -> list[Measured]:
    intervals, baseline = metrics.intervals or {}, metrics.baseline or {}
    return [
        Measured(metric, train, test, intervals.get(metric.name), baseline.get(metric.name))
        for metric, (train, test) in with_values(metrics.train, metrics.test)
    ]


def is_shared(name: str, one: Family, other: Family) -> bool:
    """Whether a metric means the same under the positive class and threshold of each family."""
    if (metric := METRICS.get(name)) is None:
        return one == other
    has_moved = metric.at_threshold and one.cut != other.cut
    return not has_moved and not (metric.of_positive and one.positive_class != other.positive_class)


def finite(value: object) -> float | None:
    return value if isinstance(value, int | float) and math.isfinite(value) else None
