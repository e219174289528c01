"""The bytes of an HTTP/1.1 connection become a queue of requests."""

from collections import deque

import httptools
import msgspec

from linserve.errors import Malformed, TooLarge
from linserve.server.budget import Reservation
from linserve.server.http.bodies import cut_off

MAX_HEAD_BYTES = 64 << 10
NOT_HTTP = "The request is not valid HTTP/1.1. Use http://, and percent-encode spaces and non-ASCII letters in the URL."


class BodyPending(Exception):
    """More of the request's body must arrive before it can be answered."""


class HttpRequest(msgspec.Struct, gc=False):
    """A request whose head has arrived. `pieces` are the `size` bytes of its body that have arrived and are unread.

    Once it `has_ended` no more will come: the body is whole, or else it `is_cut_off`.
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

    def feed(self, data: bytes | memoryview) -> None:
        """Raises Malformed for what is not HTTP, and TooLarge for headers or trailers without end."""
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
