"""The card and the predictor. Answering JSON with them needs numpy only."""

from linserve.model.card import Card
from linserve.model.model import Model

__all__ = ["Card", "Model"]
