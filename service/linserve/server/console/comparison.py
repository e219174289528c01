"""A few versions of a model, as the rows of one table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from linserve.model import Card, Model
from linserve.model.metric_names import INTERVAL_LEVEL, Measured, measured, with_values
from linserve.report.baselines import CommonBaselines, Key
from linserve.report.classes import positive_of
from linserve.report.effects import Effects
from linserve.report.figures import ABSENT, figure, metric_figure, metric_interval
from linserve.report.shapes import shapes_of
from linserve.report.wording import shown, wrappable

MOST_TERMS = 100
MOST_NAMED = 5


class Row(NamedTuple):
    name: str
    cells: list[str]


def compared(models: Sequence[Model]) -> dict[str, list[Row]]:
    """Rows by heading, with a cell for each model. The newest comes first."""
    cards = [model.card for model in models]
    sections = {
        "Fit": [
            Row("Algorithm", [card.algorithm for card in cards]),
            Row("Shape", [_shape(card) if any(c.effects for c in cards) else ABSENT for card in cards]),
            Row("Target", [shown(card.target, 40) for card in cards]),
            Row("Inputs", [figure(len(card.inputs)) for card in cards]),
            Row("Rows", [figure(card.rows.used or None) for card in cards]),
            Row("Test rows", [shown(card.holdout.words, 120) if card.holdout else ABSENT for card in cards]),
            Row("Standard errors", [shown(c.std_errors.words, 120) if c.std_errors else ABSENT for c in cards]),
            Row("Alpha", [figure(card.options.get("alpha")) for card in cards]),
        ],
        "On test rows": list(_test_metrics(cards)),
        "On training rows": _training_metrics(cards),
        "Importance and shape": _importances(models),
        **_coefficients(models),
    }
    filled = {title: [row for row in rows if set(row.cells) - {ABSENT}] for title, rows in sections.items()}
    return {title: rows for title, rows in filled.items() if rows}


def _test_metrics(cards: Sequence[Card]) -> Iterator[Row]:
    """A headline metric is followed by its interval and its baseline."""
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
        yield Row(f"{metric.label} ({metric.better} is better)", cells)
        if metric.headline:
            rows = [each.get(metric.name, Measured(metric, None, None)) for each in by_name]
            yield Row(
                f"{metric.label}, {INTERVAL_LEVEL:.0%} interval", [metric_interval(r.interval, metric) for r in rows]
            )
            yield Row(f"{metric.label} of the baseline", [metric_figure(row.baseline, metric) for row in rows])


def _training_metrics(cards: Sequence[Card]) -> list[Row]:
    return [
        Row(f"{metric.label} ({metric.better} is better)", [metric_figure(value, metric) for value in values])
        for metric, values in with_values(*(card.metrics.train for card in cards))
        if metric.comparable
    ]


def _shape(card: Card) -> str:
    return f"curves, {card.family.link.name} link" if card.effects else "straight lines"


def _importances(models: Sequence[Model]) -> list[Row]:
    """The terms of the models with curves, in the newest one's order of importance."""
    found = [
        {" × ".join(sorted(s.name.split(" × "))): f"{s.importance}, {s.words}" for s in shapes}
        for shapes in map(shapes_of, models)
    ]
    names = list(dict.fromkeys(name for cells in found for name in cells))[:MOST_TERMS]
    return [Row(wrappable(name), [cells.get(name, ABSENT) for cells in found]) for name in names]


def _coefficients(versions: Sequence[Model]) -> dict[str, list[Row]]:
    """Those of the models with straight lines."""
    if not (models := [model for model in versions if not model.card.effects]):
        return {}
    common = CommonBaselines(models)
    keys = list(dict.fromkeys(key for estimates in common.estimates for key in estimates))
    title = "Coefficients"
    if len(keys) > MOST_TERMS:
        title = f"The {MOST_TERMS} coefficients with the largest effects, of {len(keys):,}"
        keys = _largest(keys, models, common.estimates)
    estimates = dict(zip(models, common.estimates, strict=True))
    rows = [Row(_name(key), [figure(estimates.get(model, {}).get(key)) for model in versions]) for key in keys]
    return {title + _baselines_note(common): rows}


def _largest(keys: Sequence[Key], models: Sequence[Model], estimates: Sequence[Mapping[Key, float]]) -> list[Key]:
    """The intercepts, and the terms whose effect is largest in any version, in their first order."""
    sizes = dict.fromkeys(keys, 0.0)
    for effects, known in zip(map(Effects, models), estimates, strict=True):
        for key, estimate in known.items():
            size = abs(estimate) * effects.deviation(key.term) if key.term in effects.slots else float("inf")
            sizes[key] = max(sizes[key], size)
    chosen = set(sorted(keys, key=sizes.__getitem__, reverse=True)[:MOST_TERMS])
    return [key for key in keys if key in chosen]


def _name(key: Key) -> str:
    return wrappable(key.term if key.label is msgspec.UNSET else f"{key.term} ({shown(key.label)})")


def _baselines_note(common: CommonBaselines) -> str:
    note = ""
    if common.moved:
        baselines = _some([f"{name}={shown(level)}" for name, level in common.moved.items()])
        note += f", all measured from {baselines}, though the versions’ own baselines differ"
    if common.disjoint:
        note += (
            f". Those of {_some(common.disjoint)} and the intercept cannot be compared: no level is in every version"
        )
    return note


def _some(names: Sequence[str]) -> str:
    rest = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(shown(name, 60) for name in names[:MOST_NAMED]) + rest
