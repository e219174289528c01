"""Passing one request to the Flask app, which a2wsgi runs on a pool of threads."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from a2wsgi import WSGIMiddleware
from flask import Flask
from werkzeug.exceptions import ClientDisconnected

from linserve.server.http.parser import HttpRequest

Message = dict[str, Any]
# A status, header lines and a body.
Sent = tuple[int, bytes, bytes]


class FlaskPool:
    def __init__(self, app: Flask, threads: int) -> None:
        self._app = app
        self._asgi: Any = WSGIMiddleware(self._wsgi, workers=threads)

    async def answer(self, request: HttpRequest, scope: Message, read: Callable[[], Awaitable[bytes]]) -> Sent:
        """`scope` holds the addresses, the path and the query string. `read` waits for more of the body.

        The reply is collected whole, so a client that reads slowly holds no thread.
        """
        messages: list[Message] = []

        async def receive() -> Message:
            body = await read()
            # a2wsgi would pass a dropped connection on as the end of the body.
            if request.is_cut_off:
                raise ClientDisconnected
            return {"type": "http.request", "body": body, "more_body": not request.has_ended}

        async def send(message: Message) -> None:
            messages.append(message)

        scope["type"], scope["method"] = "http", request.method.decode()
        scope["http_version"] = "1.1" if request.is_http_1_1 else "1.0"
        scope["headers"] = [(name.encode(), value.encode("latin-1")) for name, value in request.headers.items()]
        await self._asgi(scope, receive, send)
        start, *parts = messages
        status, headers, body = start["status"], start["headers"], b"".join(part["body"] for part in parts)
        if status not in (204, 304) and b"content-length" not in dict(headers):
            headers.append((b"content-length", b"%d" % len(body)))
        return status, b"".join(b"%b: %b\r\n" % header for header in headers), body

    def _wsgi(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        # Without this, Werkzeug takes a chunked body for an empty one.
        environ["wsgi.input_terminated"] = True
        return self._app(environ, start_response)
