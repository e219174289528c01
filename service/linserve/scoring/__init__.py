"""Scoring a table of any size with a model, block by block."""

from linserve.scoring.scorer import Scorer, open_scorer
from linserve.scoring.writers import destination, format_of, write_scores

__all__ = ["Scorer", "destination", "format_of", "open_scorer", "write_scores"]
