"""Predictions on their way to the store, and what measuring them later needs to know of their version."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from linserve.arrays import Matrix
from linserve.families import AnyFamily
from linserve.model import Model
from linserve.model.card import Label
from linserve.model.parts import Sample
from linserve.terms.inputs import Input


class VersionSummary(msgspec.Struct, frozen=True):
    """It is stored beside the records, so that a version's live error outlasts the version.

    `promised` are the card's test metrics or, if it has none, those of its training rows. Traffic has no weights, so
    while they are `is_weighted` they cannot be compared with it.
    """

    version: int
    target: str
    target_type: Literal["date", "boolean"] | None
    family: AnyFamily
    classes: list[Label] | None
    baseline: list[float]
    centred: bool
    promised: dict[str, Any]
    promised_on: Literal["test", "train"]
    promised_rows: int
    is_weighted: bool = False

    @staticmethod
    def of(model: Model) -> "VersionSummary":
        card, is_tested = model.card, bool(model.card.metrics.test)
        assert card.version is not None
        return VersionSummary(
            version=card.version,
            target=card.target,
            target_type=card.target_type,
            family=card.family,
            classes=card.classes,
            baseline=model.predictor.baseline.tolist(),
            centred=card.options.get("intercept") != 0,
            promised=card.metrics.test or card.metrics.train,
            promised_on="test" if is_tested else "train",
            promised_rows=card.rows.test if is_tested else card.rows.used,
            is_weighted=bool(card.options.get("weights")),
        )

    def unweighted(self, sample: Sample | None) -> "VersionSummary":
        """With the promise measured again on the version's sample, each row counting once. No sample, no promise."""
        promised, rows = {}, 0
        if sample is not None:
            chosen = sample.held_out == (self.promised_on == "test")
            if rows := int(chosen.sum()):
                scores = sample.scores[chosen]
                baseline = np.broadcast_to(self.baseline, scores.shape)
                totals = self.family.totals(scores, sample.target[chosen], np.ones(rows), baseline, 1)
                promised = self.family.test_metrics([totals], self.centred)
        return msgspec.structs.replace(self, promised=promised, promised_rows=rows, is_weighted=False)


class AnsweredRows(msgspec.Struct, frozen=True):
    """Rows that one version answered, at `times` in microseconds since 1970.

    `unseen` gives the text of cells that hold a level unknown to the version, by input and then by row.
    """

    summary: VersionSummary
    inputs: Sequence[Input]
    ids: Sequence[str]
    times: NDArray[np.int64]
    cells: Matrix
    predictions: Sequence[Label]
    scores: Matrix
    unseen: Mapping[str, Mapping[int, str]]
