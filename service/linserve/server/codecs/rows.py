"""Decoding a request whose JSON holds rows under one key, as the native, V1 and MLflow protocols do."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from linserve.errors import Invalid, LinserveError, Malformed, listed
from linserve.model import Model
from linserve.model.rows import Read, RowReader
from linserve.model.values import Unknown, described
from linserve.server.codecs.call import Call, DecodedRequest, Query
from linserve.server.codecs.declaration import RequestOptions
from linserve.server.codecs.fast.json_rows import quick_reader
from linserve.server.codecs.json_bodies import decode_object
from linserve.server.codecs.options import OPTIONS, check_keys, request_options, url_options

MAX_ENVELOPE = 400
QUOTE = ord('"')
KEY_AFTER_ARRAY = re.compile(rb'\]\s*,\s*"')

RowsReader = Callable[[RowReader, Any, Unknown], Read]


@dataclass(frozen=True, eq=False)
class JsonLayout:
    """Where a protocol's JSON keeps its rows and options.

    `readers` maps each key that may hold the rows to its reader. Each must read an array as plain rows.
    `options_key` names an object of further options, a `strict` layout refuses unknown keys, and `constant` gives
    the value of NaN and Infinity.
    """

    readers: Mapping[str, RowsReader]
    options_key: str | None = None
    strict: bool = False
    constant: Callable[[str], float] = float


def decode_rows(layout: JsonLayout, call: Call) -> DecodedRequest:
    """The request, whose `reply_form` is the key that held the rows."""
    body, (in_url, label) = call.body, url_options(call) if call.query or call.path else ((), None)
    # The envelope, which is what surrounds the outermost brackets, repeats from one request to the next, so its
    # meaning is cached. That holds for the whole body if the brackets enclose one array, and not several members.
    start, end = body.find(b"["), body.rfind(b"]") + 1
    size = len(body) - end + start + (sum(len(value) for _, value in in_url) if in_url else 0)
    if 0 < start < end and size < MAX_ENVELOPE:
        envelope = _envelope(layout, body[:start], body[end:], in_url)
        text = body[start:end]
        if envelope and not (QUOTE in text and KEY_AFTER_ARRAY.search(text, text.find(b"]"))):
            key, options = envelope
            return DecodedRequest(options, partial(_read_array, layout, call, key, options, text), key, label)
    call.before_parsing(len(body))
    request = decode_object(body, layout.constant)
    key, options = _key_and_options(layout, request, in_url)
    read, rows = layout.readers[key], request[key]
    return DecodedRequest(options, lambda model: read(model.reader, rows, options.unknown), key, label)


def plain_rows(reader: RowReader, value: Any, unknown: Unknown) -> Read:
    if not isinstance(value, list):
        message = f"The rows are {described(value)}, but they must be an array. Put even a single row inside [ ]."
        raise Invalid(message, "invalid_rows")
    return reader.rows(value, unknown)


def _read_array(layout: JsonLayout, call: Call, key: str, options: RequestOptions, text: bytes, model: Model) -> Read:
    reader = quick_reader(model)
    if (cells := reader.matrix(text)) is None:
        call.before_parsing(len(call.body))
        cells = reader.json(text)
    if cells is not None:
        return cells, ()
    return layout.readers[key](model.reader, decode_object(call.body, layout.constant)[key], options.unknown)


@lru_cache(maxsize=1024)
def _envelope(layout: JsonLayout, before: bytes, after: bytes, in_url: Query) -> tuple[str, RequestOptions] | None:
    try:
        request = decode_object(before + b"[]" + after, layout.constant)
        key, options = _key_and_options(layout, request, in_url)
    except LinserveError:
        return None
    return (key, options) if request[key] == [] else None


def _key_and_options(layout: JsonLayout, request: dict[str, Any], in_url: Query) -> tuple[str, RequestOptions]:
    if layout.strict:
        check_keys(request, [*layout.readers, *OPTIONS])
    keys = [key for key in layout.readers if key in request]
    if len(keys) != 1:
        needed = ("exactly one of " if len(layout.readers) > 1 else "") + listed(layout.readers)
        found = f" It has {listed(request)}." if request else ""
        raise Malformed(f"The request needs {needed}, holding the rows to predict.{found}", "invalid_request")
    inner = (layout.options_key and request.get(layout.options_key)) or {}
    if not isinstance(inner, dict):
        raise Malformed(f"{layout.options_key} is {described(inner)}, but it must be an object.", "invalid_request")
    return keys[0], request_options(in_url, request, inner)
