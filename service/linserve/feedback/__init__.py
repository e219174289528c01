"""Recorded predictions, the outcomes that arrive for them later, and the live error of the two together.

A serving worker may import `ids`, `batches`, `report`, `suppression` and `upkeep`. Most other modules need polars.
"""
