"""The ASGI front of `linserve serve`: predictions and probes directly, everything else through Flask.

It only moves bytes. Flask's request objects and a thread hand-off cost several times what a prediction does.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import unquote

import httptools
from a2wsgi import WSGIMiddleware
from werkzeug.exceptions import ClientDisconnected, HTTPException

from linserve.errors import Busy, LinserveError
from linserve.server import protocols
from linserve.server.app import app_for
from linserve.server.context import Service
from linserve.server.http.bodies import cut_off
from linserve.server.http.replies import Answer
from linserve.server.models.cache import WouldBlock
from linserve.server.predict import query_of
from linserve.server.probes import PROBES
from linserve.server.protocols.call import LARGE, Call, Route

Message = dict[str, Any]
RawHeaders = list[tuple[bytes, bytes]]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Uploads and waits for training hold at most 24 of these.
FLASK_THREADS = 40
# These answer from memory. They have threads of their own, so a hung store or a crowd of uploads cannot block them.
MONITORING = frozenset((*PROBES, "/", "/metrics", "/ping", "/health", "/v2/health/live", "/v2/health/ready"))
# How many bodies of the largest size a worker holds at once.
BODIES_HELD = 4


class Target(NamedTuple):
    route: Route
    variables: Mapping[str, str]
    query: Mapping[str, str]


class Lane:
    def __init__(self, service: Service) -> None:
        self._app = app = app_for(service)
        self._service = service
        self._predictions = service.predictions
        self._urls = app.url_map.bind("")
        self._routes = {route.rule: route for route in protocols.ROUTES}
        self._known_target = lru_cache(maxsize=1024)(self._target)
        self._flask: Any = WSGIMiddleware(self._wsgi, workers=FLASK_THREADS)
        self._monitoring: Any = WSGIMiddleware(self._wsgi, workers=4)
        self._loading = ThreadPoolExecutor(16, "predict")
        self._large = ThreadPoolExecutor(4, "predict-large")
        self._room = BODIES_HELD * max(self._predictions.limit, 16 * LARGE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        started = monotonic()
        method, path = scope["method"], scope["path"]
        target = self.target(scope["raw_path"] + b"?" + scope["query_string"]) if method == "POST" else None
        if target is None and not (method == "GET" and path in PROBES):
            await self._to_flask(scope, receive, send)
            return
        headers = _decoded(scope["headers"])
        if target is None:
            answer = PROBES[path](self._service)
        else:
            path = target.route.rule
            answer = await self._predict(target.route, Call(b"", headers, target.query, target.variables), receive)
        status, sent, body = self._reply(answer, path, method, headers, started)
        await send({"type": "http.response.start", "status": status, "headers": sent})
        await send({"type": "http.response.body", "body": body})

    def target(self, url: bytes) -> Target | None:
        """What a POST to this URL asks for, if it is a prediction."""
        return self._known_target(url) if len(url) < 512 else self._target(url)

    def answer_now(self, target: Target, raw_headers: RawHeaders, body: bytes) -> tuple[int, RawHeaders, bytes]:
        """The reply to a prediction that has arrived whole. It raises WouldBlock in place of waiting."""
        started, headers = monotonic(), _decoded(raw_headers)
        route, variables, query = target
        try:
            self._predictions.admit(headers)
            answer = self._predictions.answer(route, Call(body, headers, query, variables), False)
        except LinserveError as error:
            answer = self._predictions.refuse(route, error)
        return self._reply(answer, route.rule, "POST", headers, started)

    def _reply(
        self, answer: Answer, route: str, method: str, headers: Mapping[str, str], started: float
    ) -> tuple[int, RawHeaders, bytes]:
        status, body, content_type, extra, fault = answer
        request_id = self._service.request_id(headers.get("x-request-id"))
        sent = [
            (b"content-type", content_type.encode()),
            (b"content-length", b"%d" % len(body)),
            (b"x-request-id", request_id.encode()),
            (b"x-content-type-options", b"nosniff"),
        ]
        if extra:
            sent += [(name.encode(), value.encode()) for name, value in extra]
        # Counted first, so that a caller who has the reply also finds it in the metrics.
        self._service.record(route, method, status, monotonic() - started, request_id, fault)
        return status, sent, body

    def _target(self, url: bytes) -> Target | None:
        parts = httptools.parse_url(url)
        try:
            rule, variables = self._urls.match(unquote(parts.path or b""), "POST", return_rule=True)
        except HTTPException:
            return None
        route = self._routes.get(rule.rule)
        return route and Target(route, variables, query_of(parts.query or b""))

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


def _decoded(headers: RawHeaders) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in headers}
