"""Scoring a table of any size with a model, block by block."""

from linserve.scoring.scorer import open_scorer
from linserve.scoring.writers import WRITERS, format_of

__all__ = ["WRITERS", "format_of", "open_scorer"]
