"""The test metrics of several versions, as the rows of one table."""

from collections.abc import Iterator, Sequence

from linserve.model.card import Card
from linserve.model.metric_names import INTERVAL_LEVEL, Measured, measured, with_values
from linserve.report.classes import positive_of
from linserve.report.figures import metric_figure, metric_interval
from linserve.report.wording import shown


def tested_rows(cards: Sequence[Card]) -> Iterator[tuple[str, list[str]]]:
    """A label and a cell for each card. A headline metric is followed by its interval and its baseline."""
    by_name = [{row.metric.name: row for row in measured(card.metrics)} for card in cards]
    for metric, values in with_values(*(card.metrics.test for card in cards)):
        if not metric.comparable:
            continue
        # Versions may differ in their positive class.
        labels = [positive_of(card) if metric.of_positive else None for card in cards]
        cells = [
            metric_figure(value, metric) + ("" if value is None or label is None else f" ({shown(label, 20)})")
            for value, label in zip(values, labels, strict=True)
        ]
        yield f"{metric.label} ({metric.better} is better)", cells
        if metric.headline:
            rows = [each.get(metric.name, Measured(metric, None, None)) for each in by_name]
            yield f"{metric.label}, {INTERVAL_LEVEL:.0%} interval", [metric_interval(r.interval, metric) for r in rows]
            yield f"{metric.label} of the baseline", [metric_figure(row.baseline, metric) for row in rows]
