"""A connection under TLS.

The event loop's own TLS transport hides the socket's write buffer, by which a connection notices a client that has
stopped reading. It also drops the replies to a client that has half closed, and waits 30 seconds at each close for
an idle client's answer, which would hold up every shutdown. This one only encrypts, and buffers nothing.
"""

import asyncio
import logging
import ssl
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from linserve.errors import Malformed
from linserve.server import logs
from linserve.server.http.connection import Connection
from linserve.server.http.dispatch import response_of
from linserve.server.http.replies import failure

# The most plain text in one TLS record.
RECORD = 16 << 10
NOT_TLS = Malformed("This port speaks TLS. Use https:// in the address.", "tls_required")


class TlsTransport:
    """Stands in for the socket's transport, to which it leaves everything but writing and closing."""

    def __init__(self, transport: asyncio.Transport, context: ssl.SSLContext) -> None:
        self.plain = transport
        self.has_ended = False
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.plain, name)

    def decrypt(self, data: bytes) -> bytes:
        """The plain text that `data` completes. The handshake happens on the way."""
        self._incoming.write(data)
        pieces = []
        try:
            while piece := self._tls.read(RECORD):
                pieces.append(piece)
            self.has_ended = True
        except ssl.SSLWantReadError:
            pass
        finally:
            self._flush()
        return b"".join(pieces)

    def write(self, data: bytes) -> None:
        # In slices, because the memory that a BIO has once needed stays with its connection.
        for start in range(0, len(data), 4 * RECORD):
            self._tls.write(memoryview(data)[start : start + 4 * RECORD])
            self._flush()

    def writelines(self, pieces: Iterable[bytes]) -> None:
        self.write(b"".join(pieces))

    def close(self) -> None:
        """Send close_notify, and do not wait for the client's."""
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        self._flush()
        self.plain.close()

    def _flush(self) -> None:
        if (data := self._outgoing.read()) and not self.plain.is_closing():
            self.plain.write(data)


class TlsConnection(Connection):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        certificate = self._dispatcher.service.certificate
        assert certificate is not None
        self._tls = TlsTransport(transport, certificate.context)
        super().connection_made(self._tls)  # type: ignore[arg-type]

    def data_received(self, data: bytes) -> None:
        try:
            data = self._tls.decrypt(data)
        except ssl.SSLError as error:
            logs.event("connection_dropped", logging.WARNING, code="tls_failed", reason=error.reason)
            self._transport = self._tls.plain
            if error.reason == "HTTP_REQUEST":
                self._refusal = response_of(failure(NOT_TLS), self._dispatcher.service.request_id(None))
            self._close()
            return
        if data:
            super().data_received(data)
        if self._tls.has_ended:
            self.eof_received()
