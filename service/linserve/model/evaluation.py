"""The result of measuring a version on a labelled table."""

from typing import Any

import msgspec

from linserve.terms.notes import Note


class EvaluationResult(msgspec.Struct, frozen=True):
    """`rows` counts those that were measured. `intervals`, `baseline` and `by_class` are as on a card.

    `test` has the card's test metrics, less those that another positive class or threshold would change.
    """

    model: str
    version: int | None
    rows: int
    metrics: dict[str, Any]
    intervals: dict[str, list[float]]
    baseline: dict[str, float] | None
    by_class: dict[str, list[Any]] | None
    test: dict[str, Any] | None
    positive: str | None
    notes: list[Note]
