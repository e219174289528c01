"""Metrics as tables in a terminal."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import click

from linserve.cli.display import figure, plain, print_table
from linserve.model.card import Card, Metrics
from linserve.model.metric_names import INTERVAL_LEVEL, Measured, measured
from linserve.plain_text import printable
from linserve.report.classes import class_rows
from linserve.report.figures import interval, metric_figure


def print_metrics(card: Card, metrics: Metrics, names: tuple[str, str], positive: object) -> None:
    """`names` head the columns of `metrics.train` and `metrics.test`. A column with no figure is left out."""
    rows = measured(metrics)
    columns = {
        "metric": [row.metric.name + _of_class(row, positive) for row in rows],
        names[0]: [figure(row.train, 6) for row in rows],
        names[1]: [figure(row.test, 6) for row in rows],
        f"{INTERVAL_LEVEL:.0%} interval": [_interval(row) for row in rows],
        "baseline": [figure(row.baseline) for row in rows],
        f"{names[1]} - {names[0]}": [_difference(row) for row in rows],
    }
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    print_table(list(filled), zip(*filled.values(), strict=True))
    better = defaultdict(list)
    for row in rows:
        better[row.metric.better].append(row.metric.name)
    click.echo(" ".join(f"{way.title()} is better: {', '.join(each)}." for way, each in better.items() if way))
    if metrics.baseline:
        per_unit = " per unit of exposure" if card.options.get("exposure") else ""
        click.echo(f"The baseline always predicts {card.family.baseline_name}{per_unit}.")
    _print_classes(card.classes or [], metrics, names[bool(metrics.test)])


def score(metrics: Metrics) -> str:
    """A model's first metric, as in "test r2 0.855"."""
    for first in measured(metrics):
        return f"{first.side} {first.metric.name} {plain(metric_figure(first.value, first.metric))}"
    return ""


def print_cut(card: Card) -> None:
    if card.classes and (cut := card.family.cut):
        threshold = 0.5 if cut.threshold is None else cut.threshold
        label = card.classes[cut.position]
        click.echo(printable(f"It predicts {label} when its probability is above the threshold, {threshold:g}."))


def _of_class(row: Measured, positive: object) -> str:
    return f" ({positive})" if row.metric.of_positive and positive is not None else ""


def _difference(row: Measured) -> str:
    return "" if row.train is None or row.test is None else figure(row.test - row.train, 6)


def _interval(row: Measured) -> str:
    return plain(interval(row.interval[0], row.interval[1], fewest=3)) if row.interval else ""


def _print_classes(classes: Sequence[Any], metrics: Metrics, name: str) -> None:
    if rows := class_rows(classes, metrics):
        click.echo(f"\nPredicted classes ({name}):")
        print_table(
            ["actual \\ predicted", *map(str, classes), "precision", "recall"],
            ([str(r.label), *map(figure, r.counts), figure(r.precision, 3), figure(r.recall, 3)] for r in rows),
        )
