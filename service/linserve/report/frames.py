"""A model's coefficients and effects as data frames."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from linserve.errors import Invalid, quoted, suggestion
from linserve.model import Card
from linserve.model.model import FrameLibrary

STATISTICS = ("estimate", "std_error", "statistic", "p_value", "low", "high")
Columns = Mapping[str, Sequence[Any]]


def coefficient_frame(card: Card, library: FrameLibrary) -> Any:
    rows = card.coefficients
    classes = {"class": [c.label for c in rows]} if card.family.outputs > 1 else {}
    keys: Columns = {**classes, "term": [c.term for c in rows]}
    return _frame(keys, {name: [getattr(c, name) for c in rows] for name in STATISTICS}, {}, library)


def effect_frame(card: Card, library: FrameLibrary) -> Any:
    if not (rows := card.effects):
        raise Invalid("This model has no curves, so it has no effects. Use coefficients.", "inapplicable_option")
    numbers = {name: [getattr(effect, name) for effect in rows] for name in ("importance", "degrees_of_freedom")}
    return _frame({"term": [e.term for e in rows]}, numbers, {"shape": [e.shape for e in rows]}, library)


def _frame(keys: Columns, numbers: Columns, texts: Columns, library: FrameLibrary) -> Any:
    """`keys` become the index of a pandas frame. A column of `numbers` holds floats even if every one is None."""
    if library not in (choices := get_args(FrameLibrary)):
        raise Invalid(f"library cannot be {quoted(library)}. {suggestion(library, choices)}", "invalid_option")
    columns = {**keys, **{name: np.array(values, float) for name, values in numbers.items()}, **texts}
    if library == "pandas":
        import pandas as pd

        return pd.DataFrame(columns).set_index(list(keys))
    import polars as pl

    return pl.DataFrame(columns, nan_to_null=True, strict=False)
