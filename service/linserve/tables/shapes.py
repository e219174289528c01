"""X and y, as lists, arrays or frames, become a table of inputs and a flat target of the same length."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Invalid
from linserve.tables import limits
from linserve.tables.data import Arrays
from linserve.tables.plain_numbers import plain_numbers
from linserve.tables.typed import no_rows


def shaped(data: Arrays) -> Arrays:
    """A frame or series stays as it is, to keep its names and types. A flat X is one input."""
    X = data.X if hasattr(data.X, "columns") else _as_array(data.X, "X")
    is_series = hasattr(data.y, "name") and hasattr(data.y, "dtype")
    y = data.y if is_series and plain_numbers(getattr(data.y, "values", None)) is None else _as_array(data.y, "y")
    X = X[:, None] if len(X.shape) == 1 else X
    y = y[:, 0] if y.shape[1:] == (1,) else y
    _check_shapes(X, y)
    return Arrays(X, y)


def _as_array(value: Any, name: str) -> NDArray[Any]:
    """`value` as a numeric array if it is one, and else as an array of the objects given."""
    if hasattr(value, "toarray"):
        raise Invalid(f"{name} is a sparse matrix. Pass {name}.toarray().", "invalid_data")
    if isinstance(value, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(value), None, value.data)  # type: ignore[call-overload,no-any-return]
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    if isinstance(value, list | tuple):
        _check_rows(value, name)
        # numpy would pad every cell to the longest text, and turn the numbers beside it into text.
        objects = _objects(value, name)
        plain = set(map(type, objects.flat)) <= {int, float, np.float64}
        return _floats(objects) if plain else objects
    return np.asarray(value)


def _check_shapes(X: Any, y: Any) -> None:
    if len(X.shape) != 2 or (X.shape[0] and not X.shape[1]):
        raise Invalid("X must be a list of rows, each a list of values, such as [[1, 2], [3, 4]].", "invalid_data")
    if len(y.shape) != 1:
        raise Invalid("y must be a flat list with one value per row of X.", "invalid_data")
    if X.shape[0] != y.shape[0]:
        raise Invalid(f"X has {X.shape[0]:,} rows and y has {y.shape[0]:,} values. They must match.", "invalid_data")
    if not X.shape[0]:
        raise no_rows("X")
    limits.check_columns("X", X.shape[1])


def _check_rows(rows: Sequence[Any], name: str) -> None:
    lengths = [len(row) if isinstance(row, list | tuple) else None for row in rows]
    if len(set(lengths)) > 1:
        row = next(index for index, length in enumerate(lengths) if length != lengths[0])
        has, first = ("is a single value" if n is None else f"has {n} values" for n in (lengths[row], lengths[0]))
        message = f"Row {row} of {name} {has}, but row 0 {first}. Give every row the same length."
        raise Invalid(message, "wrong_length", row=row)


def _objects(value: Sequence[Any], name: str) -> NDArray[Any]:
    try:
        objects = np.array(value, dtype=object)
    except ValueError:
        objects = None
    if objects is None or objects.ndim > 2:
        raise Invalid(f"{name} is nested too deeply. Each cell must be a single value.", "invalid_data")
    return objects


def _floats(objects: NDArray[Any]) -> NDArray[Any]:
    try:
        return objects.astype(np.float64)
    except OverflowError:
        return objects
