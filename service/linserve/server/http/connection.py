"""One HTTP/1.1 connection of `linserve serve`: its requests are answered in order, with back-pressure and time-outs.

It takes the place of uvicorn's protocol, which reads a pipeline without limit, waits for ever on a stalled client,
drops a half-closed one, and spends more on a task and its ASGI messages than a prediction costs.
"""

import asyncio
import logging
import socket
import sys
from collections.abc import Iterator
from time import monotonic
from typing import Any, ClassVar

from uvicorn import Config
from uvicorn.protocols.http.httptools_impl import STATUS_LINE
from uvicorn.server import ServerState

from linserve.errors import LinserveError, TooLarge
from linserve.server import logs
from linserve.server.budget import Reservation
from linserve.server.http.dispatch import Dispatcher, PendingResponse, Response, response_of
from linserve.server.http.parser import BodyPending, HttpRequest, RequestParser
from linserve.server.http.replies import failure

# Seconds between two calls of `sweep`, and the longest that a pipeline runs before other connections have a turn.
SWEEP, TURN = 0.5, 0.002
# Bytes of an upload that may wait for Flask.
READ_AHEAD = 256 << 10
# Bytes that may wait unsent in the kernel. With its usual megabytes, a slow reader would look like a stalled one.
UNSENT_IN_KERNEL = 256 << 10
# By number, since Pythons built against old system headers, such as conda's, lack the name.
TCP_NOTSENT_LOWAT = 0x201 if sys.platform == "darwin" else 25
# Only Linux has it.
TCP_QUICKACK = getattr(socket, "TCP_QUICKACK", None)


class Connection(asyncio.Protocol):
    """Each event calls `_advance`, which does whatever has become possible.

    The socket is read only once all that came before has been parsed, more is parsed only when the first request
    needs it, and the next request is answered only while the client keeps up with the replies.
    """

    everyone: ClassVar[set["Connection"]] = set()

    def __init__(self, config: Config, server_state: ServerState, **_: Any) -> None:
        self._dispatcher: Dispatcher = config.loaded_app
        self._server = server_state
        self._keep_alive = config.timeout_keep_alive
        self._memory = Reservation(self._dispatcher.service.predictions.budget)
        self._parser = RequestParser(self._memory)
        self._requests = self._parser.requests
        self._unparsed: bytes | memoryview = b""
        self._input_ended = self._read_paused = self._write_paused = self._awaits_turn = False
        self._is_stopping = False
        # The task that is answering the first request, and the event by which it hears of news.
        self._task: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()
        # The last reply, once the client has broken the protocol or stalled.
        self._refusal: Response | None = None
        self._read_silence = self._write_silence = 0.0
        self._unsent = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._transport = transport
        # uvloop's own stand-in would build a socket object for each option that is set.
        self._socket = socket.socket(fileno=transport.get_extra_info("socket").fileno())
        self._socket.setsockopt(socket.IPPROTO_TCP, TCP_NOTSENT_LOWAT, UNSENT_IN_KERNEL)
        self._server.connections.add(self)  # type: ignore[arg-type]
        self.everyone.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._socket.detach()
        self._server.connections.discard(self)
        self.everyone.discard(self)
        self._advance()

    def data_received(self, data: bytes) -> None:
        if self._input_ended:
            return
        self._unparsed = b"".join((self._unparsed, data)) if self._unparsed else data
        self._advance()
        if self._parser.in_message and TCP_QUICKACK and not self._transport.is_closing():
            # Without TCP_NODELAY a client holds the rest back until this part is acknowledged, which Linux would
            # put off for 40 ms. An even value acknowledges now, and leaves later acknowledgements to the replies.
            self._socket.setsockopt(socket.IPPROTO_TCP, TCP_QUICKACK, 2)

    def eof_received(self) -> bool:
        """A client that has closed its sending side still gets its replies."""
        self._input_ended = True
        self._advance()
        return True

    def pause_writing(self) -> None:
        self._write_paused = True

    def resume_writing(self) -> None:
        self._write_paused, self._write_silence = False, 0.0
        # The transport may be in the middle of a write.
        self._next_turn()

    def retire(self, within: float) -> None:
        """uvicorn calls it when draining begins, but not on a connection that it is just accepting.

        So each reply asks the server's state instead whether it is to close the connection.
        """

    def shutdown(self) -> None:
        """uvicorn calls it when it stops accepting."""
        self._is_stopping = True
        if not self._requests:
            self._transport.close()

    def sweep(self, timeout: float) -> None:
        """Let SWEEP seconds pass, and drop the connection if its client has kept the server waiting too long."""
        unsent, parser = self._transport.get_write_buffer_size(), self._parser
        self._write_silence = self._write_silence + SWEEP if 0 < unsent == self._unsent else 0.0
        self._unsent = unsent
        request = self._requests[0] if self._requests else None
        is_our_turn = unsent or self._unparsed or (request and (request.has_ended or _awaits_continue(request)))
        self._read_silence = 0.0 if is_our_turn or parser.has_progressed else self._read_silence + SWEEP
        parser.has_progressed = False
        if self._write_silence >= timeout:
            logs.event("connection_dropped", logging.WARNING, code="reply_timeout")
            self._transport.abort()  # Closing would wait for the reply to be read.
        elif not (request or parser.in_message):
            if self._read_silence >= self._keep_alive:
                self._transport.close()
        elif self._read_silence >= timeout and not self._input_ended:
            message = f"The request stalled for {timeout:g} seconds. Send it again."
            self._end_input(LinserveError(message, "request_timeout"), 408)
            self._advance()

    def _advance(self) -> None:
        requests, transport, turn_ends = self._requests, self._transport, monotonic() + TURN
        while not (self._awaits_turn or transport.is_closing()):
            request = requests[0] if requests else None
            if self._unparsed and not (request and (request.has_ended or (self._task and request.size > READ_AHEAD))):
                try:
                    self._unparsed = self._parser.feed(self._unparsed)
                except LinserveError as error:
                    self._end_input(error, 431 if isinstance(error, TooLarge) else 400)
            elif request is None:
                if self._input_ended:
                    self._close()
                break
            elif self._input_ended and not (request.has_ended or self._unparsed):
                request.has_ended = request.is_cut_off = True
            elif self._task or self._write_paused or (not request.is_answered and not self._answer(request)):
                break
            elif not self._write_paused:
                if self._memory.size:
                    self._memory.release()
                if not request.has_ended:
                    request.take_pieces()  # The rest of a refused body is read and dropped.
                    break
                requests.popleft()
                if not request.keep_alive or (self._is_stopping and not requests):
                    transport.close()
                elif not (requests or self._unparsed or self._input_ended):
                    break
                elif monotonic() > turn_ends:
                    self._next_turn()
        if self._task:
            self._changed.set()
        if transport.is_closing():
            if not self._task:
                self._memory.release()
                requests.clear()
        elif self._read_paused != bool(self._unparsed):
            self._read_paused = not self._read_paused
            (transport.pause_reading if self._read_paused else transport.resume_reading)()

    def _next_turn(self) -> None:
        def take_turn() -> None:
            self._awaits_turn = False
            self._advance()

        if not self._awaits_turn:
            self._awaits_turn = True
            asyncio.get_running_loop().call_soon(take_turn)

    def _end_input(self, error: LinserveError, status: int) -> None:
        """Read no more. The requests that arrived whole are answered, and then the client is told why."""
        logs.event("connection_dropped", logging.WARNING, status=status, code=error.code)
        self._unparsed, self._input_ended = b"", True
        self._refusal = response_of(failure(error, status=status), self._dispatcher.service.request_id(None))

    def _close(self) -> None:
        if self._refusal:
            status, lines, body = self._refusal
            assert isinstance(body, bytes)
            self._transport.write(b"%b%bconnection: close\r\n\r\n%b" % (STATUS_LINE[status], lines, body))
        self._transport.close()

    def _answer(self, request: HttpRequest) -> bool:
        """Reply to the request if that takes no waiting. Otherwise wait for its body, or start a task."""
        if request.is_due_soon and not request.has_ended:
            return False
        try:
            response = self._dispatcher.respond(request, self._transport, self._read)
        except BodyPending:
            self._ask_for_body(request)
            return False
        if isinstance(response, tuple):
            self._send(request, response)
            return True
        self._task = asyncio.get_running_loop().create_task(self._answer_later(request, response))
        self._server.tasks.add(self._task)
        self._task.add_done_callback(self._server.tasks.discard)
        return False

    async def _answer_later(self, request: HttpRequest, pending: PendingResponse) -> None:
        try:
            if pieces := self._send(request, await pending):
                await self._stream(pieces, chunked=request.is_http_1_1)
        except Exception as error:
            logs.event("work_crashed", logging.ERROR, **logs.crash_fields(error))
            self._transport.abort()
        finally:
            self._task = None
            self._advance()

    def _send(self, request: HttpRequest, response: Response) -> Iterator[bytes] | None:
        """Write the response. A body that comes in pieces is returned, to be streamed after its head."""
        if self._transport.is_closing():
            return None
        status, lines, body = (request.is_cut_off and self._refusal) or response
        # A client that is refused before it was asked for the body may or may not send it.
        is_unsure = not request.has_ended and _awaits_continue(request)
        request.is_answered = True
        if not request.keep_alive or self._server.lame_duck or self._is_stopping or request.is_cut_off or is_unsure:
            request.keep_alive = False
            lines += b"connection: close\r\n"
        for header in self._server.default_headers:
            lines += b"%b: %b\r\n" % header
        if isinstance(body, bytes):
            self._transport.write(b"".join((STATUS_LINE[status], lines, b"\r\n", body)))
            return None
        framing = b"transfer-encoding: chunked\r\n" if request.is_http_1_1 else b""
        self._transport.write(b"".join((STATUS_LINE[status], lines, framing, b"\r\n")))
        return body

    async def _stream(self, pieces: Iterator[bytes], chunked: bool) -> None:
        """Each piece is made only once the client has taken the last, and other connections go in between."""
        transport = self._transport
        for piece in filter(None, pieces):
            transport.writelines((b"%x\r\n" % len(piece), piece, b"\r\n") if chunked else (piece,))
            await asyncio.sleep(0)
            while self._write_paused and not transport.is_closing():
                await self._change()
            if transport.is_closing():
                return
        if chunked:
            transport.write(b"0\r\n\r\n")

    async def _read(self) -> bytes:
        """More of the first request's body, once there is some or it has ended."""
        request = self._requests[0]
        while not (request.size or request.has_ended):
            if self._transport.is_closing():
                request.has_ended = request.is_cut_off = True
            else:
                self._ask_for_body(request)
                await self._change()
        self._next_turn()
        return request.take_pieces()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _ask_for_body(self, request: HttpRequest) -> None:
        if "expect" in request.headers and _awaits_continue(request):
            del request.headers["expect"]
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")


def _awaits_continue(request: HttpRequest) -> bool:
    """Whether the client is holding its body back until it is told to go on."""
    if request.is_answered or request.size:
        return False
    return request.is_http_1_1 and request.headers.get("expect", "").lower() == "100-continue"
