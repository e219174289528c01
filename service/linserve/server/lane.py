"""The ASGI front of `linserve serve`: predictions and probes directly, everything else through Flask.

It only moves bytes. Flask's request objects and a thread hand-off cost several times what a prediction does.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from time import monotonic
from typing import Any

from a2wsgi import WSGIMiddleware
from werkzeug.exceptions import ClientDisconnected, HTTPException

from linserve.errors import Busy, LinserveError
from linserve.server import wire
from linserve.server.app import app_for
from linserve.server.bodies import cut_off
from linserve.server.cache import WouldBlock
from linserve.server.context import Service
from linserve.server.predicting import query_of
from linserve.server.probes import PROBES
from linserve.server.replies import Answer
from linserve.server.wire.call import LARGE, Call, Route

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Uploads and waits for training hold at most 24 of these.
FLASK_THREADS = 40
# These answer from memory. They have threads of their own, so a hung store or a crowd of uploads cannot block them.
MONITORING = frozenset((*PROBES, "/", "/metrics", "/ping", "/health", "/v2/health/live", "/v2/health/ready"))
# How many bodies of the largest size a worker holds at once.
BODIES_HELD = 4


class Lane:
    def __init__(self, service: Service) -> None:
        self._app = app = app_for(service)
        self._service = service
        self._predictions = service.predictions
        self._urls = app.url_map.bind("")
        self._routes = {route.rule: route for route in wire.ROUTES}
        self._match = lru_cache(maxsize=1024)(self._prediction_route)
        self._flask: Any = WSGIMiddleware(self._wsgi, workers=FLASK_THREADS)
        self._monitoring: Any = WSGIMiddleware(self._wsgi, workers=4)
        self._loading = ThreadPoolExecutor(16, "predict")
        self._large = ThreadPoolExecutor(4, "predict-large")
        self._room = BODIES_HELD * max(self._predictions.limit, 16 * LARGE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        started = monotonic()
        method, path = scope["method"], scope["path"]
        matched = self._match(path) if method == "POST" and len(path) < 256 else None
        if matched is None and not (method == "GET" and path in PROBES):
            await self._to_flask(scope, receive, send)
            return

        service = self._service
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if matched is None:
            answer = PROBES[path](service)
        else:
            route, variables = matched
            path = route.rule
            answer = await self._predict(route, Call(b"", headers, query_of(scope["query_string"]), variables), receive)

        status, body, content_type, extra, fault = answer
        request_id = service.request_id(headers.get("x-request-id"))
        sent = [
            (b"content-type", content_type.encode()),
            (b"content-length", b"%d" % len(body)),
            (b"x-request-id", request_id.encode()),
        ]
        if extra:
            sent += [(name.encode(), value.encode()) for name, value in extra]
        # Counted first, so that a caller who has the reply also finds it in the metrics.
        service.record(path, method, status, monotonic() - started, request_id, fault)
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body})

    def _prediction_route(self, path: str) -> tuple[Route, Mapping[str, str]] | None:
        try:
            rule, variables = self._urls.match(path, "POST", return_rule=True)
        except HTTPException:
            return None
        return (self._routes[rule.rule], variables) if rule.rule in self._routes else None

    async def _predict(self, route: Route, call: Call, receive: Receive) -> Answer:
        try:
            self._predictions.admit(call.headers)
            message = await receive()
            if message.get("more_body", True):
                return await self._predict_from_pieces(route, call, receive, message)
        except LinserveError as error:
            return self._predictions.refuse(route, error)
        call.body = message["body"]
        try:
            return self._predictions.answer(route, call, False)
        except WouldBlock:
            return await self._in_thread(route, call)

    async def _predict_from_pieces(self, route: Route, call: Call, receive: Receive, message: Message) -> Answer:
        """A body that arrives in pieces counts against this worker's room until it is answered."""
        pieces, size = [], 0
        try:
            while True:
                if message["type"] == "http.disconnect":
                    raise cut_off()
                pieces.append(message["body"])
                size += len(message["body"])
                self._room -= len(message["body"])
                if size > self._predictions.limit or not message["more_body"]:
                    break
                if self._room < 0 and size > LARGE // 4:
                    raise Busy("The server is holding as many large batches as it can. Try again shortly.", "busy")
                message = await receive()
            call.body = b"".join(pieces)
            pieces.clear()
            return self._predictions.answer(route, call, False)
        except WouldBlock:
            return await self._in_thread(route, call)
        finally:
            self._room += size

    async def _in_thread(self, route: Route, call: Call) -> Answer:
        pool = self._large if len(call.body) > LARGE or "content-encoding" in call.headers else self._loading
        return await asyncio.get_running_loop().run_in_executor(pool, self._predictions.answer, route, call, True)

    async def _to_flask(self, scope: Message, receive: Receive, send: Send) -> None:
        async def receive_or_raise() -> Message:
            # a2wsgi would pass a dropped connection on as the end of the body.
            if (message := await receive())["type"] == "http.disconnect":
                raise ClientDisconnected
            return message

        # For a browser, / is the console, which reads the store.
        is_page = scope["path"] == "/" and b"text/html" in dict(scope["headers"]).get(b"accept", b"")
        is_monitoring = scope["path"] in MONITORING and not is_page
        await (self._monitoring if is_monitoring else self._flask)(scope, receive_or_raise, send)

    def _wsgi(self, environ: Any, start_response: Any) -> Iterable[bytes]:
        # Without this, Werkzeug takes a chunked body for an empty one.
        environ["wsgi.input_terminated"] = True
        return self._app(environ, start_response)
