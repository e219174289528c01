"""Which of the store's models the API's examples name."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.server.context import Service
from linserve.server.models.example import example_row, rounded
from linserve.server.openapi.examples import DEMO, Subject
from linserve.server.tokens import Caller

MOST_CANDIDATES = 20
# A longer row makes an example hard to read.
FEW_INPUTS = 30


def subjects_of(service: Service, caller: Caller) -> list[Subject]:
    """Some live models, the default one first. Last come the wide ones and demo, which other examples delete."""
    subjects = map(_subject, islice(_live_models(service, caller), MOST_CANDIDATES))
    return sorted(subjects, key=lambda model: (model.name == DEMO.name, len(model.row) > FEW_INPUTS)) or [DEMO]


def _live_models(service: Service, caller: Caller) -> Iterator[Model]:
    default = (service.settings.default_model or "").partition("@")[0]
    for name in sorted(service.names(caller), key=lambda name: (name != default, name)):
        with suppress(LinserveError):
            yield service.models.find(name)


def _subject(model: Model) -> Subject:
    card = model.card
    assert card.version is not None
    target = {card.target: _usual_target(model)}
    has_intervals = model.parameters.has_intervals
    return Subject(card.name, card.version, example_row(model), target, has_intervals, bool(card.classes))


def _usual_target(model: Model) -> Any:
    """The first class or the rounded prediction at the mean score, so that no training row is shown."""
    if (card := model.card).classes:
        return card.classes[0]
    mean = card.family.mean(model.predictor.baseline[None]).item()
    return mean > 0.5 if card.target_type == "boolean" else rounded(mean, card.target_type)
