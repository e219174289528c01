"""The one test of whether an array, a series or a frame holds nothing but plain numbers, which need no parsing."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What pandas and polars call their types of numbers, so that neither has to be imported.
PLAIN_TYPE = re.compile(r"(?i)(float|u?int)(8|16|32|64)")


def is_plain_type(dtype: Any) -> bool:
    return dtype.kind in "fiu" if isinstance(dtype, np.dtype) else PLAIN_TYPE.fullmatch(str(dtype)) is not None


def plain_numbers(values: Any) -> NDArray[Any] | None:
    """`values` as a numpy array, if they are integers and floats. It is not a copy unless it has to be."""
    if hasattr(values, "to_numpy"):
        dtypes = set(values.dtypes) if hasattr(values, "columns") else {getattr(values, "dtype", None)}
        # Some of pandas' types give objects where they have gaps.
        values = values.to_numpy() if all(map(is_plain_type, dtypes)) else None
    return values if type(values) is np.ndarray and values.dtype.kind in "fiu" else None
