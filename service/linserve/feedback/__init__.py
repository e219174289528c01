"""Recorded predictions, the outcomes that arrive for them later, and the live error of the two together.

A serving worker may import `ids`, `batches`, `report` and `upkeep`. The other modules need polars.
"""
