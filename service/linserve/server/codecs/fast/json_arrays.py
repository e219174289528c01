"""JSON arrays of numbers, or of rows of them, parsed straight into an array of floats."""

import math
import re
import sys
import threading
from typing import Any

import numpy as np
import orjson

from linserve.arrays import Matrix

# pysimdjson has no wheels for later Pythons, and installing linserve must not need a compiler.
HAS_SIMDJSON = sys.version_info < (3, 14)
if HAS_SIMDJSON:
    import simdjson

# Below this many bytes, setting simdjson up costs more than it saves.
BULK_FROM = 1000
# Fresh memory costs a parser a third of its time, but one that is kept holds several times its longest text.
PARSER_KEPT_UP_TO = 2 << 20
# Each key costs a few calls to numpy, which this many rows repay.
FEWEST_OBJECTS = 100
KEY = rb'[ \t\r\n]*"(?P<key>[^"\\:\x00-\x1f]*)"[ \t\r\n]*:'
OPENING = re.compile(rb"\[[ \t\r\n]*\{" + KEY)
# A value, and the gap between it and the next: a key, and before that the start of a new row if there is one.
STEP = re.compile(rb"[-+.\deE \t\r\n]+(?P<gap>(?:,|(?P<row>\})[ \t\r\n]*,[ \t\r\n]*\{)" + KEY + b")")

_thread = threading.local()


def numbers(text: bytes | bytearray) -> Matrix | None:
    """A JSON array of numbers, or of equally long arrays of numbers, in its own shape."""
    return by_simdjson(text) if HAS_SIMDJSON else by_orjson(text)


def by_orjson(text: bytes | bytearray) -> Matrix | None:
    """`numbers` by way of Python objects, which is several times slower."""
    # numpy would take true, null and "1" for numbers.
    if text.translate(None, b"[],-+.0123456789eE \t\r\n"):
        return None
    try:
        values = np.array(orjson.loads(text), np.float64)
    except ValueError:
        return None
    return values if values.size and values.ndim in (1, 2) else None


def by_simdjson(text: bytes | bytearray) -> Matrix | None:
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


def objects(text: bytes) -> tuple[list[bytes], Matrix] | None:
    """The keys and values of a JSON array of objects of numbers, if all are laid out like the first.

    The text between the values is compared with the first row's and then blanked, which leaves a flat array.
    """
    opening, closing = OPENING.match(text), text.rfind(b"}")
    if opening is None or text[closing + 1 :].strip() != b"]":
        return None
    steps = _first_row(text, opening.end())
    if not steps or steps[-1]["key"] != opening["key"]:
        return None
    flat = bytearray(text)
    colons = (np.frombuffer(text, np.uint8) == ord(":")).nonzero()[0]
    for index, step in enumerate(steps, start=1):
        gap = step["gap"]
        stretches = np.ndarray(len(flat) - len(gap) + 1, f"V{len(gap)}", flat, strides=(1,))
        starts = colons[index :: len(steps)] - (len(gap) - 1)
        if stretches[starts].tobytes() != gap * len(starts):
            return None
        stretches[starts] = b",".ljust(len(gap))
    flat[: opening.end()], flat[closing] = b"[".ljust(opening.end()), ord(" ")
    values = numbers(flat)
    if values is None or values.shape != colons.shape or len(values) % len(steps):
        return None
    return [match["key"] for match in (opening, *steps[:-1])], values.reshape(-1, len(steps))


def _first_row(text: bytes, start: int) -> list[re.Match[bytes]]:
    """The steps from the first value into the second row; none unless that row starts early in the text."""
    steps = []
    while step := STEP.match(text, start, len(text) // FEWEST_OBJECTS):
        steps.append(step)
        if step["row"]:
            return steps
        start = step.end()
    return []


def _parser(size: int) -> "simdjson.Parser":
    """A parser belongs to one document at a time, so each thread has its own."""
    if size > PARSER_KEPT_UP_TO:
        return simdjson.Parser()
    if not hasattr(_thread, "parser"):
        _thread.parser = simdjson.Parser()
    parser: simdjson.Parser = _thread.parser
    return parser
