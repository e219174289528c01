"""What a list says about a version. It is at the front of the version's object, so lists read little."""

from typing import Any

import msgspec

from linserve.model.card import Card, Metrics
from linserve.model.metric_names import METRICS, finite
from linserve.store.canary import Canary

# Every trained model has a cost, so that a list can quote one whatever else it lacks. Programs read the accuracy.
_LISTED_METRICS = (*(name for name, metric in METRICS.items() if metric.headline), "accuracy", "cost")


class Listed(msgspec.Struct, frozen=True, kw_only=True):
    """One line of a list. For a version or log that cannot be read, `error` says why and the details are None.

    `versions` counts the model's stored versions. `aliases` has all of the model's in a list of models,
    and those that point to this version in a list of versions. The same goes for `canary`.
    """

    name: str
    version: int | None = None
    live: bool = False
    aliases: dict[str, int] = {}
    canary: Canary | None = None
    versions: int | None = None
    created: str | None = None
    algorithm: str | None = None
    target: str | None = None
    rows: int | None = None
    metrics: Metrics | None = None
    error: str | None = None


def headline(card: Card) -> dict[str, Any]:
    """The fields of `Listed` that come from the card."""
    train, test = card.metrics.train, card.metrics.test
    return {
        "created": card.created,
        "algorithm": card.algorithm,
        "target": card.target,
        "rows": card.rows.used,
        "metrics": {"train": _few(train), "test": test and _few(test)},
    }


def _few(metrics: dict[str, Any]) -> dict[str, float | None]:
    return {name: finite(metrics[name]) for name in _LISTED_METRICS if name in metrics}
