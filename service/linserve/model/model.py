"""A fitted model: its card, and the numbers that predict."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec

from linserve.features.encoding import Encoding
from linserve.model.card import Card
from linserve.model.parts import Memory, Parameters, Rivalry, Sample
from linserve.model.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Model:
    """What `linserve.train` and `Store.load` return.

    `sample` and `memory` derive from training rows; a model loaded only to predict has neither.
    """

    card: Card
    parameters: Parameters
    sample: Sample | None = None
    memory: Memory | None = None
    rivalry: Rivalry | None = None

    @cached_property
    def predictor(self) -> Predictor:
        parameters = self.parameters
        return Predictor(Encoding(self.card.inputs, parameters.terms, parameters.fills), parameters)

    def with_card(self, **changes: Any) -> "Model":
        """The same model under a changed card. Terms name their inputs, so `inputs` may be reordered."""
        return replace(self, card=msgspec.structs.replace(self.card, **changes))
