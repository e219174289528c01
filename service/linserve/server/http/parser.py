"""The bytes of an HTTP/1.1 connection become a queue of requests.

A client sends the same few heads again and again, and httptools' callbacks cost more than scoring a row. So a head that
httptools has accepted is remembered by its exact bytes, and next time its body is simply counted off.
"""

from collections import deque

import httptools
import msgspec

from linserve.errors import Malformed, TooLarge
from linserve.server.budget import Reservation
from linserve.server.http.bodies import cut_off

MAX_HEAD_BYTES = 64 << 10
NOT_HTTP = "The request is not valid HTTP/1.1. Use http://, and percent-encode spaces and non-ASCII letters in the URL."
HEAD_END = b"\r\n\r\n"
# So many heads, each of at most so many bytes, are remembered for all of a worker's connections.
MOST_KNOWN_HEADS, LONGEST_KNOWN_HEAD = 256, 1024
# After so many new heads in a row, as when each has a trace id, a connection spares itself the cost of trying.
MOST_MISSES = 64
# Bytes that httptools is given at a time, which bounds the queue of requests.
PARSED_AT_ONCE = 64 << 10
# A body of up to so many bytes is not worth refusing before it arrives.
SHORT_BODY = 4 << 10

# Each head's method, URL, headers and Content-Length. Its requests share the headers, so nothing may change those.
_known_heads: dict[bytes, tuple[bytes, bytes, dict[str, str], int]] = {}


class BodyPending(Exception):
    """More of the request's body must arrive before it can be answered."""


class HttpRequest(msgspec.Struct, gc=False):
    """A request whose head has arrived. `pieces` are the `size` bytes of its body that have arrived and are unread.

    Once it `has_ended` no more will come: the body is whole, or else it `is_cut_off`. A short body that
    was sent apart from its head `is_due_soon`, and nothing is done about the request until then.
    """

    method: bytes
    url: bytes
    headers: dict[str, str]
    is_http_1_1: bool
    keep_alive: bool
    memory: Reservation
    pieces: list[bytes]
    size: int = 0
    has_ended: bool = False
    is_cut_off: bool = False
    is_answered: bool = False
    is_due_soon: bool = False

    def whole_body(self, limit: int) -> bytes:
        """The whole body, or more than `limit` bytes of it. While it is arriving, it counts against the budget."""
        if self.is_cut_off:
            raise cut_off()
        if not self.has_ended and self.size <= limit:
            self.memory.grow_to(self.size)
            raise BodyPending
        self.pieces = [body := b"".join(self.pieces)]
        return body

    def take_pieces(self) -> bytes:
        taken, self.pieces, self.size = b"".join(self.pieces), [], 0
        return taken


class RequestParser:
    """Appends to `requests`. `has_progressed` is set when a head begins or ends, and by each piece of a body.

    The methods that start with `on_` are httptools' callbacks.
    """

    def __init__(self, memory: Reservation) -> None:
        self.requests: deque[HttpRequest] = deque()
        self.in_message = self.has_progressed = False
        self._memory = memory
        self._parser = httptools.HttpRequestParser(self)
        self._head_bytes = 0
        # What is still to come of a body that follows a known head. httptools sees no part of such a request.
        self._body_left = 0
        self._misses = 0

    def feed(self, data: bytes | memoryview) -> bytes | memoryview:
        """Parse some of `data`, and return the rest.

        Raises Malformed for what is not HTTP, and TooLarge for headers or trailers without end.
        """
        if self._body_left:
            end = self._body_left
            self.on_body(body := bytes(data[:end]))
            self._body_left -= len(body)
            if not self._body_left:
                self.on_message_complete()
        elif (
            self.in_message
            or self._misses >= MOST_MISSES
            or type(data) is not bytes
            or (start := data.find(HEAD_END, 0, LONGEST_KNOWN_HEAD)) < 1
        ):
            self._parse(data[: (end := PARSED_AT_ONCE)])
        elif known := _known_heads.get(data[:start]):
            method, url, headers, length = known
            start += len(HEAD_END)
            size = len(body := data[start : (end := start + length)])
            request = HttpRequest(method, url, headers, True, True, self._memory, [body], size, size == length)
            self.requests.append(request)
            self.has_progressed, self._head_bytes, self._misses = True, 0, 0
            if size < length:
                self._last, self._body_left, self.in_message = request, length - size, True
                request.is_due_soon = length <= SHORT_BODY
        else:
            self._misses += 1
            self._parse_new_head(data[:start], data[: (end := PARSED_AT_ONCE)])
        return memoryview(data)[end:] if end < len(data) else b""

    def _parse_new_head(self, head: bytes, data: bytes) -> None:
        """Parse `data`, and remember its `head` if that is one request's, with a body of a declared length."""
        first = len(self.requests)
        self._parse(data)
        if len(self.requests) == first:
            return
        request = self.requests[first]
        headers = request.headers
        # Blank lines may precede a request, and older releases of httptools also end a head at bare line feeds.
        is_one_head = head.startswith(request.method) and head.count(b"\n") == head.count(b"\r\n")
        is_plain = request.keep_alive and "expect" not in headers and "transfer-encoding" not in headers
        if is_one_head and is_plain and (length := headers.get("content-length", "")).isdecimal():
            if len(_known_heads) >= MOST_KNOWN_HEADS:
                _known_heads.clear()
            _known_heads[head] = request.method, request.url, headers, int(length)

    def _parse(self, data: bytes | memoryview) -> None:
        self._head_bytes += len(data)
        while data:
            try:
                self._parser.feed_data(data)
                data = b""
            except httptools.HttpParserUpgrade as offer:
                data = self._head_without_upgrade() + data[offer.args[0] :]
            except httptools.HttpParserError:
                raise Malformed(NOT_HTTP, "malformed_http") from None
        if self._head_bytes >= MAX_HEAD_BYTES:
            raise TooLarge(f"The request's headers are over {MAX_HEAD_BYTES:,} bytes.", "headers_too_large")

    def on_message_begin(self) -> None:
        self._url = b""
        self._headers: dict[str, str] = {}
        self.in_message = self.has_progressed = True

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        headers, key, text = self._headers, name.lower().decode(), value.rstrip().decode("latin-1")
        # A repeated header is one list, as it is under WSGI.
        headers[key] = f"{headers[key]},{text}" if key in headers else text

    def on_headers_complete(self) -> None:
        if not self._url.isascii():
            raise ValueError(NOT_HTTP)
        parser = self._parser
        is_1_1 = parser.get_http_version() == "1.1"
        keep_alive = is_1_1 and parser.should_keep_alive()
        self._last = HttpRequest(parser.get_method(), self._url, self._headers, is_1_1, keep_alive, self._memory, [])
        self.requests.append(self._last)
        self._headers = {}  # Trailers go here, and are dropped.
        self.has_progressed, self._head_bytes = True, 0

    def on_body(self, body: bytes) -> None:
        self._last.pieces.append(body)
        self._last.size += len(body)
        self.has_progressed, self._head_bytes = True, 0

    def on_message_complete(self) -> None:
        self._last.has_ended, self.in_message = True, False
        del self._last

    def _head_without_upgrade(self) -> bytes:
        """Java's client offers HTTP/2 by default, and httptools then skips the body, so the request is parsed anew."""
        request = self.requests.pop()
        if request.headers.pop("upgrade", None) is None:
            raise Malformed(NOT_HTTP, "malformed_http")
        self._parser = httptools.HttpRequestParser(self)
        lines = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items()).encode("latin-1")
        return b"%b %b HTTP/1.%d\r\n%b\r\n" % (request.method, request.url, request.is_http_1_1, lines)
