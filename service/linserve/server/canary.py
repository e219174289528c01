"""Dividing a request's rows between the live version and its canary.

The live version reads every request, so what is accepted never depends on which version is drawn. A row that the
canary cannot score, such as one with a rare level that it lacks, stays with the live version.
"""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from linserve.arrays import Indices, Mask, Matrix
from linserve.feedback.ids import SAMPLING_SEED, sampled
from linserve.model import Model
from linserve.model.prediction import Prediction, PredictOptions, predict
from linserve.model.scoring.reasons import Reasons
from linserve.server.feedback.naming import Unseen, of_rows
from linserve.server.models.cache import LoadedModel, WithCanary
from linserve.terms.inputs import UNSEEN
from linserve.terms.levels import LevelMatcher, Recoding

REMEMBERED_PAIRS = 64


class Answered(NamedTuple):
    """The `rows` of a request that one version answered, with their cells in its own level codes."""

    loaded: LoadedModel
    rows: Indices
    cells: Matrix
    unseen: Unseen
    prediction: Prediction


def drawn_rows(pair: WithCanary, ids: Sequence[str | None] | None, request_id: str | None, count: int) -> Indices:
    """The canary's rows. Each goes by its id, and those without one go together: by the request's id, or by chance.

    The canary's number seeds the hash, so that the same ids do not try every new version.
    """
    seed = SAMPLING_SEED + pair.canary.identity.version
    is_drawn = bool(sampled([request_id], pair.share, seed)) if request_id else random.random() < pair.share
    if ids is None:
        return np.arange(count * is_drawn)
    named = set(sampled([text or "" for text in ids], pair.share, seed))
    return np.array([row for row, text in enumerate(ids) if (row in named if text else is_drawn)], np.intp)


def answer(
    pair: WithCanary, drawn: Indices, cells: Matrix, unseen: Unseen, options: PredictOptions
) -> tuple[Prediction, list[Answered]]:
    """The whole answer, and a part for each version that has rows in it, the live version's first."""
    whole, every = predict(pair.model, cells, options), np.arange(len(cells))
    if not len(drawn) or (tried := _by_canary(pair, drawn, cells, unseen, options)) is None:
        return whole, [Answered(pair.live, every, cells, unseen, whole)]
    if len(tried.rows) == len(cells):
        return tried.prediction, [tried]
    rest = np.delete(every, tried.rows)
    own = Prediction(whole.predictions[rest], whole.scores[rest])
    _overwrite(whole, tried, pair.identity.version)
    return whole, [Answered(pair.live, rest, cells[rest], of_rows(unseen, rest.tolist()), own), tried]


def _overwrite(whole: Prediction, tried: Answered, live: int) -> None:
    """Put the canary's figures in place of the live version's."""
    rows, own = tried.rows, tried.prediction
    for name in ("predictions", "scores", "probabilities", "intervals", "contributions"):
        if (figures := getattr(whole, name)) is not None:
            figures[rows] = getattr(own, name)
    whole.versions = np.full(len(whole.scores), live)
    whole.versions[rows] = tried.loaded.identity.version
    if whole.baseline is not None:
        baselines = np.tile(whole.baseline, (len(whole.scores), 1))
        baselines[rows] = own.baseline
        whole.baselines = baselines if len(whole.baseline) > 1 else baselines[:, 0]
    if (reasons := whole.reasons) is not None and own.reasons is not None:
        # The canary's reasons point to its own inputs, since its levels may differ.
        reasons.columns[rows] = own.reasons.columns + len(reasons.inputs)
        reasons.cells[rows], reasons.contributions[rows] = own.reasons.cells, own.reasons.contributions
        whole.reasons = Reasons(
            reasons.inputs + own.reasons.inputs, reasons.columns, reasons.cells, reasons.contributions
        )


def _by_canary(
    pair: WithCanary, rows: Indices, cells: Matrix, unseen: Unseen, options: PredictOptions
) -> Answered | None:
    model, own = pair.canary.model, cells[rows]
    is_usable, still_unseen = _translation(pair.model, model).apply(own, of_rows(unseen, rows.tolist()))
    if not len(kept := np.flatnonzero(is_usable)):
        return None
    own = own[kept]
    return Answered(pair.canary, rows[kept], own, of_rows(still_unseen, kept.tolist()), predict(model, own, options))


class _Translation:
    """Turns the live version's cells into the canary's."""

    def __init__(self, live: Model, canary: Model) -> None:
        pairs = list(enumerate(zip(live.card.inputs, canary.card.inputs, strict=True)))
        self._canary = canary
        self._recodings = {at: Recoding(old.levels, new.levels) for at, (old, new) in pairs if old.levels != new.levels}
        self._levels = {old.name: (at, new.name, LevelMatcher(new.levels)) for at, (old, new) in pairs if new.levels}
        self._needs_value = np.array([not new.imputed for _, (_, new) in pairs], bool)

    @np.errstate(all="ignore")
    def apply(self, cells: Matrix, unseen: Unseen) -> tuple[Mask, Unseen]:
        """Change `cells` in place. Returns the rows that the canary can score, and the levels that it too lacks."""
        is_usable = np.ones(len(cells), bool)
        for at, recoding in self._recodings.items():
            codes = recoding(cells[:, at])
            is_usable &= (codes != UNSEEN) | (cells[:, at] == UNSEEN)
            cells[:, at] = codes
        cells[:] = self._canary.reader.unmarked(cells)
        still_unseen: dict[str, dict[int, str]] = {}
        for name, texts in unseen.items():
            at, own_name, matcher = self._levels[name]
            for row, text in texts.items():
                if (code := matcher.code(text)) is None:
                    still_unseen.setdefault(own_name, {})[row] = text
                else:
                    cells[row, at] = code
        scores = self._canary.predictor.scores(cells)
        # An infinite score can have a finite mean, such as a probability of 0.
        is_usable &= np.isfinite(scores).all(axis=1) & np.isfinite(self._canary.card.family.mean(scores)).all(axis=1)
        is_usable &= ~(np.isnan(cells) & self._needs_value).any(axis=1)
        return is_usable, still_unseen


_translation = lru_cache(REMEMBERED_PAIRS)(_Translation)
