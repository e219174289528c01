"""Reading a bounded request body in a Flask view."""

from typing import TypeVar

import msgspec
from flask import request
from werkzeug.exceptions import ClientDisconnected

from linserve.errors import Malformed, TooLarge
from linserve.options import parse_fields
from linserve.server.codecs.fields import merged_fields
from linserve.server.codecs.json_bodies import decode_object

Declared = TypeVar("Declared", bound=msgspec.Struct)

MAX_FIELDS_BYTES = 4096


def cut_off() -> Malformed:
    return Malformed("The body ended early, so none of it was used. Send it again.", "incomplete_body")


class SentBody:
    """The current request's body. Reading raises if it breaks off, or ends before its declared length."""

    def __init__(self) -> None:
        self._owed = request.content_length or 0

    def read(self, size: int, /) -> bytes:
        try:
            chunk = request.stream.read(size)
        except (ClientDisconnected, OSError):
            raise cut_off() from None
        self._owed -= len(chunk)
        if not chunk and self._owed > 0:
            raise cut_off()
        return chunk


def read_body(limit: int) -> bytes:
    """The whole body, or its first `limit + 1` bytes."""
    sent, body = SentBody(), bytearray()
    while len(body) <= limit and (chunk := sent.read(min(1 << 20, limit + 1 - len(body)))):
        body += chunk
    return bytes(body)


def read_fields(declaration: type[Declared]) -> Declared:
    """A few fields from the query string and a JSON object in the body, whatever its Content-Type."""
    body = read_body(MAX_FIELDS_BYTES)
    if len(body) > MAX_FIELDS_BYTES:
        raise TooLarge(f"This route takes a body of at most {MAX_FIELDS_BYTES:,} bytes.", "body_too_large")
    example = "{" + ", ".join(f'"{name}": ...' for name in declaration.__struct_fields__) + "}"
    members = decode_object(body.strip() or b"{}", example=example)
    return parse_fields(declaration, merged_fields(declaration, request.args.items(multi=True), members.items()))
