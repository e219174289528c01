"""Decoding a request whose JSON holds rows under one key, as the native, V1 and MLflow protocols do."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import msgspec

from linserve.errors import Invalid, LinserveError, Malformed, listed
from linserve.feedback.ids import ID_COLUMN, checked_ids
from linserve.model import Model
from linserve.model.reading.rows import Read, RowReader
from linserve.model.reading.values import Unknown, described
from linserve.server.codecs.call import Call, DecodedRequest, Query
from linserve.server.codecs.columns import Column, json_column
from linserve.server.codecs.declaration import RequestOptions
from linserve.server.codecs.fast.json_arrays import BULK_FROM
from linserve.server.codecs.fast.json_rows import quick_reader
from linserve.server.codecs.json_bodies import decode_object
from linserve.server.codecs.options import OPTIONS, check_keys, request_options, url_options

MAX_ENVELOPE = 400
QUOTE = ord('"')
KEY_AFTER_ARRAY = re.compile(rb'\]\s*,\s*"')
IDS = re.compile(rb'"ids"\s*:\s*(\[[^][]*\])')
# What stands in for the ids that were cut out. No caller would send it.
IDS_CUT = "ids 5f0c2d7e9b41a863"
IDS_CUT_JSON = msgspec.json.encode(IDS_CUT)
ID_KEY = re.compile(rb'"[iI][dD]"')

_decode_array = msgspec.json.Decoder(list).decode

# The key that holds the rows, the options, and the ids as they were sent.
Members = tuple[str, RequestOptions, Any]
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

    def column(self, call: Call, name: str, position: int | None) -> Column:
        # Most requests have no id column, and finding that out must not cost a second parsing.
        if name == ID_COLUMN and position is None and not (call.body.rfind(b"{") > 0 and ID_KEY.search(call.body)):
            return None
        call.before_parsing(len(call.body))
        request = decode_object(call.body)
        return json_column(next(request[key] for key in self.readers if key in request), name, position)


def decode_rows(layout: JsonLayout, call: Call) -> DecodedRequest:
    """The request, whose `reply_form` is the key that held the rows."""
    in_url, label = url_options(call) if call.query or call.path else ((), None)
    return (
        _by_envelope(layout, call, call.body, in_url, label)
        or _by_envelope_with_ids(layout, call, in_url, label)
        or _by_parsing(layout, call, in_url, label)
    )


def _by_parsing(layout: JsonLayout, call: Call, in_url: Query, label: str | None) -> DecodedRequest:
    call.before_parsing(len(call.body))
    request = decode_object(call.body, layout.constant)
    key, options, ids = _members(layout, request, in_url)
    read, rows, checked = layout.readers[key], request[key], None if ids is None else checked_ids(ids)
    return DecodedRequest(
        options, lambda model: read(model.reader, rows, options.unknown), key, label, layout.column, ids=checked
    )


def _by_envelope(
    layout: JsonLayout, call: Call, body: bytes, in_url: Query, label: str | None, ids: str | None = None
) -> DecodedRequest | None:
    """The envelope, which is what surrounds the outermost brackets, repeats from one request to the next.

    So its meaning is cached. That holds for the whole body if the brackets enclose one array, and not several members.
    """
    start, end = body.find(b"["), body.rfind(b"]") + 1
    size = len(body) - end + start + (sum(len(value) for _, value in in_url) if in_url else 0)
    if 0 < start < end and size < MAX_ENVELOPE:
        envelope = _envelope(layout, body[:start], body[end:], in_url)
        text = body[start:end]
        if envelope and not ((has_text := QUOTE in text) and KEY_AFTER_ARRAY.search(text, text.find(b"]"))):
            key, options, found = envelope
            if found == ids:
                read = partial(_read_array, layout, call, key, options, text)
                return DecodedRequest(options, read, key, label, layout.column, has_text)
    return None


def _by_envelope_with_ids(layout: JsonLayout, call: Call, in_url: Query, label: str | None) -> DecodedRequest | None:
    """The array of ids is cut out. The envelope then shows whether it stood where a request's ids do."""
    if not (found := IDS.search(body := call.body)):
        return None
    start, end = found.span(1)
    call.before_parsing(end - start)
    decoded = _by_envelope(layout, call, body[:start] + IDS_CUT_JSON + body[end:], in_url, label, IDS_CUT)
    try:
        ids = _decode_array(found[1])
    except ValueError:
        return None
    if decoded:
        decoded.ids = checked_ids(ids)
    return decoded


def plain_rows(reader: RowReader, value: Any, unknown: Unknown) -> Read:
    if not isinstance(value, list):
        message = f"The rows are {described(value)}, but they must be an array. Put even a single row inside [ ]."
        raise Invalid(message, "invalid_rows")
    return reader.rows(value, unknown)


def _read_array(layout: JsonLayout, call: Call, key: str, options: RequestOptions, text: bytes, model: Model) -> Read:
    reader = quick_reader(model)
    if len(text) < BULK_FROM:
        cells = reader.json(text)
    elif (cells := reader.matrix(text)) is None:
        call.before_parsing(len(call.body))
        cells = reader.json(text)
    if cells is not None:
        return cells, ()
    return layout.readers[key](model.reader, decode_object(call.body, layout.constant)[key], options.unknown)


@lru_cache(maxsize=1024)
def _envelope(layout: JsonLayout, before: bytes, after: bytes, in_url: Query) -> Members | None:
    try:
        request = decode_object(before + b"[]" + after, layout.constant)
        members = _members(layout, request, in_url)
    except LinserveError:
        return None
    return members if request[members[0]] == [] else None


def _members(layout: JsonLayout, request: dict[str, Any], in_url: Query) -> Members:
    if layout.strict:
        check_keys(request, [*layout.readers, *OPTIONS, "ids"])
    keys = [key for key in layout.readers if key in request]
    if len(keys) != 1:
        needed = ("exactly one of " if len(layout.readers) > 1 else "") + listed(layout.readers)
        found = f" It has {listed(request)}." if request else ""
        raise Malformed(f"The request needs {needed}, holding the rows to predict.{found}", "invalid_request")
    inner = (layout.options_key and request.get(layout.options_key)) or {}
    if not isinstance(inner, dict):
        raise Malformed(f"{layout.options_key} is {described(inner)}, but it must be an object.", "invalid_request")
    return keys[0], request_options(in_url, request, inner), request.get("ids", inner.get("ids"))
