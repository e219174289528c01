"""Whatever the caller has becomes a source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from linserve.options import Reading
from linserve.tables.arrays import ArraySource, input_names
from linserve.tables.data import Arrays
from linserve.tables.plain_numbers import is_plain_type
from linserve.tables.read_options import UNSET, as_inherited
from linserve.tables.shapes import shaped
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
        if isinstance(data.X, np.ndarray) and is_plain_type(data.X.dtype):
            yield ArraySource(data.X, data.y, [*input_names(data.X.shape[1]), Arrays.target], reading, general)
        else:
            yield general()


def open_parts(data: Any, reading: Reading, stack: ExitStack) -> "PartSource":
    # These import polars, which numeric arrays and a server that answers JSON never need.
    from linserve.tables.formats.detect import parts_of
    from linserve.tables.source import PartSource

    parts, in_memory = parts_of(data, reading, stack)
    return PartSource(parts, as_inherited(reading), stack, in_memory)
