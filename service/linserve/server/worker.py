"""gunicorn's uvicorn worker, with the limits on connections that uvicorn lacks."""

import asyncio
import logging
import os
import shutil
import signal
from types import SimpleNamespace
from typing import Any, ClassVar

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol
from uvicorn_worker import UvicornWorker

from linserve.errors import LinserveError
from linserve.server import logs
from linserve.server.context import Service
from linserve.server.replies import failure

MAX_HEAD_BYTES = 64 << 10
SWEEP = 0.5
NOT_HTTP = "The request is not valid HTTP/1.1. Use http://, and percent-encode spaces and non-ASCII letters in the URL."
FRAMING = (b"content-length", b"transfer-encoding")


class Connection(HttpToolsProtocol):
    """uvicorn waits for ever on a request that is half sent, and keeps headers of any size."""

    everyone: ClassVar[set["Connection"]] = set()
    silence = 0.0
    _head: Any = None
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.everyone.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.everyone.discard(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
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


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "loop": "uvloop",
        "http": Connection,
        "interface": "asgi3",
        "ws": "none",
        "lifespan": "off",
        "access_log": False,
        "server_header": False,
        # The local rule needs the true peer, and no header may stand in for it.
        "proxy_headers": False,
        "limit_max_requests": None,
    }

    def handle_exit(self, sig: int, frame: object) -> None:
        """On SIGQUIT, which the master sends for Ctrl-C. The base class would go on serving."""
        os._exit(0)

    async def _serve(self) -> None:
        service: Service = self.app.service
        self.config.timeout_lame_duck = service.settings.drain_delay
        service.start()
        watch = asyncio.create_task(self._watch(service))
        await super()._serve()
        watch.cancel()

    async def _watch(self, service: Service) -> None:
        while os.getppid() == self.ppid:
            # The master's own signal is lost on a worker that it reaches just after the fork.
            if service.changes.stopping:
                os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(SWEEP)
            self.notify()
            for connection in list(Connection.everyone):
                connection.sweep(service.settings.upload_timeout)
        # The master was killed, so nobody else will stop this worker or clear the folder.
        shutil.rmtree(service.run_dir, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
