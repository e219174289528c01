"""One HTTP connection: uvicorn's protocol, with the limits that it lacks and a short way for predictions."""

import asyncio
import logging
from time import monotonic
from types import SimpleNamespace
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from linserve.errors import LinserveError
from linserve.server import logs
from linserve.server.http.asgi import Lane, Target
from linserve.server.http.replies import failure
from linserve.server.models.cache import WouldBlock

MAX_HEAD_BYTES = 64 << 10
SWEEP = 0.5
NOT_HTTP = "The request is not valid HTTP/1.1. Use http://, and percent-encode spaces and non-ASCII letters in the URL."
FRAMING = (b"content-length", b"transfer-encoding")


class Connection(HttpToolsProtocol):
    """uvicorn waits for ever on a request that is half sent, and keeps headers of any size.

    Its task and ASGI messages also cost more than a prediction. So one that arrives whole is held back from uvicorn,
    and answered as soon as it is parsed. Any other is handed over where uvicorn would have taken it.
    """

    everyone: ClassVar[set["Connection"]] = set()
    silence = 0.0
    _head: Any = None
    _head_bytes = 0
    _may_hold = False
    _held: Target | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.everyone.add(self)
        self._lane: Lane = self.app
        self._body: list[bytes] = []

    def connection_lost(self, exc: Exception | None) -> None:
        self.everyone.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Only the first request of a pipeline, so that the rest take turns with other connections.
        self._may_hold = not self.flow.write_paused and (self.cycle is None or self.cycle.response_complete)
        try:
            self.parser.feed_data(data)
            if self._held:
                self._hand_over()
        except httptools.HttpParserUpgrade as offer:
            self._decline_upgrade(data[offer.args[0] :])
        except httptools.HttpParserError:
            self._refuse(400, NOT_HTTP, "malformed_http")
        scope = self.scope
        if scope is not None and "path" in scope:
            self.silence = 0.0
            return
        # Headers must arrive whole within the time-out, so that a trickle of them holds nothing.
        if scope is not self._head:
            self._head, self._head_bytes, self.silence = scope, 0, 0.0
        else:  # Not the first piece, which may hold earlier requests too.
            self._head_bytes += len(data)
        if self._head_bytes > MAX_HEAD_BYTES:
            self._refuse(431, f"The request's headers are over {MAX_HEAD_BYTES:,} bytes.", "headers_too_large")

    def on_headers_complete(self) -> None:
        parser, may_hold, self._may_hold = self.parser, self._may_hold, False
        is_plain = parser.get_http_version() == "1.1" and not (self.expect_100_continue or parser.should_upgrade())
        if may_hold and is_plain and parser.get_method() == b"POST" and parser.should_keep_alive():
            self._held = self._lane.target(self.url) if monotonic() < self.deadline else None
        if not self._held:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._held:
            self._body.append(body)
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._held:
            try:
                self._answer(self._held)
                return
            except WouldBlock:
                self._hand_over()
        super().on_message_complete()

    def _answer(self, target: Target) -> None:
        status, headers, body = self._lane.answer_now(target, self.headers, b"".join(self._body))
        self._held, self._body, self.scope["path"] = None, [], target.route.rule
        lines = [b"%b: %b\r\n" % header for header in self.server_state.default_headers + headers]
        self.transport.write(b"".join([STATUS_LINE[status], *lines, b"\r\n", body]))

    def _hand_over(self) -> None:
        body, self._held, self._body = b"".join(self._body), None, []
        super().on_headers_complete()
        if body:
            super().on_body(body)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 by default, and httptools then skips the body. A second parser reads it."""
        cycle, parser = self.cycle, self.parser

        def finish() -> None:
            self.parser = parser
            self.on_message_complete()

        cycle.more_body = True
        cycle.message_event.clear()
        self.parser = httptools.HttpRequestParser(SimpleNamespace(on_body=self.on_body, on_message_complete=finish))
        framing = b"".join(b"%b: %b\r\n" % header for header in self.headers if header[0] in FRAMING)
        self.data_received(b"POST / HTTP/1.1\r\n%b\r\n%b" % (framing, rest))

    def on_response_complete(self) -> None:
        """As uvicorn's, without a timer for each request: `sweep` closes idle connections."""
        if not self.transport.is_closing():
            self.flow.resume_reading()
            if self.pipeline:
                self._start_asgi_task(*self.pipeline.pop())

    def sweep(self, upload_timeout: float) -> None:
        """Let SWEEP seconds pass, and drop the connection if its client has kept the server waiting too long."""
        cycle = self.cycle
        in_head = self.scope is not None and "path" not in self.scope
        answering = cycle is not None and not cycle.response_complete
        in_body = answering and cycle.more_body and not (self.flow.read_paused or cycle.waiting_for_100_continue)
        if answering and not (in_body or self.flow.write_paused):
            self.silence = 0.0
            return
        self.silence += SWEEP
        if (in_head or in_body) and self.silence > upload_timeout:
            self._refuse(408, f"The request stalled for {upload_timeout:g} seconds. Send it again.", "request_timeout")
        elif self.silence > self.timeout_keep_alive + upload_timeout:
            self.transport.abort()  # Closing waits for a reply to be read, and this client reads nothing.
        elif self.silence > self.timeout_keep_alive and not (in_head or answering):
            self.transport.close()

    def _refuse(self, status: int, message: str, code: str) -> None:
        if self.transport.is_closing():
            return
        logs.event("connection_dropped", logging.WARNING, status=status, code=code)
        body = failure(LinserveError(message, code)).body
        head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(body)
        if self.cycle is not None:
            self.cycle.disconnected = True
        self.transport.write(STATUS_LINE[status] + head + body)
        self.transport.close()
