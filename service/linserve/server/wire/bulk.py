"""JSON arrays of numbers, parsed straight into an array of floats."""

import math
import threading
from typing import Any

import numpy as np
import simdjson

from linserve.features.inputs import Matrix

# Below this many bytes, setting simdjson up costs more than it saves.
BULK_FROM = 1000
# Fresh memory costs a parser a third of its time, but one that is kept holds several times its longest text.
PARSER_KEPT_UP_TO = 2 << 20

_thread = threading.local()


def numbers(text: bytes) -> Matrix | None:
    """A JSON array of numbers, or of equally long arrays of numbers, in its own shape."""
    arrays = np.count_nonzero(np.frombuffer(text, np.uint8) == ord("["))
    try:
        outer: Any = _parser(len(text)).parse(text)
        # as_buffer flattens whatever nesting it meets, so the shape is established apart from it.
        shape: tuple[int, ...] = (len(outer),)
        if arrays > 1:
            (width,) = set(map(len, outer))
            shape = (len(outer), width)
            if arrays != len(outer) + 1:
                return None
        values = np.frombuffer(outer.as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None
    return values.reshape(shape) if 0 < len(values) == math.prod(shape) else None


def _parser(size: int) -> simdjson.Parser:
    """A parser belongs to one document at a time, so each thread has its own."""
    if size > PARSER_KEPT_UP_TO:
        return simdjson.Parser()
    if not hasattr(_thread, "parser"):
        _thread.parser = simdjson.Parser()
    parser: simdjson.Parser = _thread.parser
    return parser
