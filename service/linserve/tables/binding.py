"""X and y have no names of their own, so they take those of the model that they are meant for."""

import re
from collections.abc import Sequence
from typing import Any

from linserve.errors import Invalid, listed
from linserve.tables.data import Arrays
from linserve.tables.shapes import shaped
from linserve.terms.inputs import Input


def bound_to(data: Any, inputs: Sequence[Input], target: str) -> Any:
    """`Arrays` as columns, with X in the order of `inputs` as when predicting. Any other table is left as it is."""
    if not isinstance(data, Arrays):
        return data
    names, is_frame = [column.name for column in inputs], hasattr(data.X, "columns")
    # A model trained on arrays takes the same arrays again, with any columns that it left out.
    if target == Arrays.target and (is_frame or all(re.fullmatch(r"x\d+", name) for name in names)):
        return data
    data = shaped(data)
    if is_frame:
        return {str(name): data.X[name] for name in data.X.columns} | {target: data.y}
    if data.X.shape[1] != len(names):
        message = f"X has {data.X.shape[1]:,} columns, but the model takes {len(names):,}, in this order:"
        raise Invalid(f"{message} {listed(names)}.", "wrong_length")
    return dict(zip(names, data.X.T, strict=True)) | {target: data.y}
