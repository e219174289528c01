"""Whatever the caller has becomes a source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from linserve.options import Reading
from linserve.tables.arrays import ArraySource, as_array, check_shapes, input_names, is_numeric
from linserve.tables.data import Arrays
from linserve.tables.read_options import UNSET, as_inherited
from linserve.tables.table import Source

if TYPE_CHECKING:
    from linserve.tables.source import PartSource


@contextmanager
def open_source(data: Any, reading: Reading = UNSET) -> Iterator[Source]:
    """Open paths, globs, "-" (standard input), an `Upload`, `Records`, `Arrays`, rows, columns or a frame."""
    with ExitStack() as stack:
        if not isinstance(data, Arrays):
            yield open_parts(data, reading, stack)
            return
        data = shaped(data)
        general = partial(open_parts, data, reading, stack)
        if is_numeric(data.X):
            yield ArraySource(data.X, data.y, [*input_names(data.X.shape[1]), Arrays.target], reading, general)
        else:
            yield general()


def open_parts(data: Any, reading: Reading, stack: ExitStack) -> "PartSource":
    # These import polars, which numeric arrays and a server that answers JSON never need.
    from linserve.tables.formats.detect import parts_of
    from linserve.tables.source import PartSource

    parts, in_memory = parts_of(data, reading, stack)
    return PartSource(parts, as_inherited(reading), stack, in_memory)


def shaped(data: Arrays) -> Arrays:
    """A frame or series stays as it is, to keep its names and types. A flat X is one input."""
    X = data.X if hasattr(data.X, "columns") else as_array(data.X, "X")
    is_series = hasattr(data.y, "name") and hasattr(data.y, "dtype")
    y = data.y if is_series and not is_numeric(getattr(data.y, "values", None)) else as_array(data.y, "y")
    X = X[:, None] if len(X.shape) == 1 else X
    y = y[:, 0] if y.shape[1:] == (1,) else y
    check_shapes(X, y)
    return Arrays(X, y)
