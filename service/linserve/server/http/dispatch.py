"""Where `linserve serve` answers each request: predictions and probes directly, and all others through Flask.

Flask's request objects and a thread hand-off cost several times what a prediction does.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import unquote

from werkzeug.exceptions import HTTPException

from linserve.server.app import app_for
from linserve.server.codecs.call import LARGE, Call, Query
from linserve.server.context import Service
from linserve.server.http.asgi import FlaskPool
from linserve.server.http.endpoint import answer_prediction, query_of
from linserve.server.http.parser import HttpRequest
from linserve.server.http.replies import Answer
from linserve.server.models.cache import WouldBlock
from linserve.server.probes import PROBES
from linserve.server.protocols import PREDICTION_RULES, WireProtocol

# A status, header lines and a body. The lines give the length of a body unless it comes in pieces.
Response = tuple[int, bytes, bytes | Iterator[bytes]]
PendingResponse = Coroutine[Any, Any, Response]

# Uploads and waits for training hold at most 24 of these.
FLASK_THREADS = 40
# These answer from memory. They have threads of their own, so a hung store or a crowd of uploads cannot block them.
MONITORING = frozenset((*PROBES, "/", "/metrics", "/ping", "/health", "/v2/health/live", "/v2/health/ready"))
URL = re.compile(rb"(?:https?://[^/?]*)?(?P<path>[^?#]*)\??(?P<query>[^#]*)")
LONGEST_CACHED_URL = 512


class PredictionRoute(NamedTuple):
    """What a POST to one URL asks for."""

    protocol: WireProtocol
    rule: str
    query: Query
    path: Mapping[str, str]


class Dispatcher:
    """Routes a parsed request to the code that answers it."""

    def __init__(self, service: Service) -> None:
        app = app_for(service)
        self.service = service
        self._urls = app.url_map.bind("")
        self._cached_route = lru_cache(maxsize=1024)(self._route)
        self._flask = FlaskPool(app, FLASK_THREADS)
        self._monitoring = FlaskPool(app, 4)
        self._loading = ThreadPoolExecutor(16, "predict")
        self._large = ThreadPoolExecutor(4, "predict-large")

    def respond(
        self, request: HttpRequest, transport: asyncio.Transport, read: Callable[[], Awaitable[bytes]]
    ) -> Response | PendingResponse:
        """The response, or a coroutine for one that takes waiting. `read` waits for more of the request's body.

        It raises BodyPending for a prediction that is admitted but has not arrived whole.
        """
        started, url = monotonic(), request.url
        if request.method == b"POST" and (
            route := self._cached_route(url) if len(url) < LONGEST_CACHED_URL else self._route(url)
        ):
            call = Call(b"", request.headers, route.query, route.path, False)
            try:
                answer = answer_prediction(self.service, route.protocol, call, request.whole_body, request.memory)
            except WouldBlock:
                return self._predict_on_thread(request, route, started)
            return self._recorded(answer, route.rule, "POST", request, started)
        path, query = _split(url)
        if request.method == b"GET" and path in PROBES:
            return self._recorded(PROBES[path](self.service), path, "GET", request, started)
        # For a browser, / is the console, which reads the store.
        is_page = path == "/" and "text/html" in request.headers.get("accept", "")
        pool = self._monitoring if path in MONITORING and not is_page else self._flask
        server, client = (transport.get_extra_info(name) for name in ("sockname", "peername"))
        scope = {"path": path, "query_string": query, "server": server and server[:2], "client": client and client[:2]}
        scope["scheme"] = "https" if self.service.certificate else "http"
        return pool.answer(request, scope, read)

    def _route(self, url: bytes) -> PredictionRoute | None:
        path, query = _split(url)
        try:
            rule, variables = self._urls.match(path, "POST", return_rule=True)
        except HTTPException:
            return None
        protocol = PREDICTION_RULES.get(rule.rule)
        return PredictionRoute(protocol, rule.rule, query_of(query), variables) if protocol else None

    async def _predict_on_thread(self, request: HttpRequest, route: PredictionRoute, started: float) -> Response:
        pool = self._large if request.size > LARGE or "content-encoding" in request.headers else self._loading
        call = Call(b"", request.headers, route.query, route.path)
        answer = await asyncio.get_running_loop().run_in_executor(
            pool, answer_prediction, self.service, route.protocol, call, request.whole_body, request.memory
        )
        return self._recorded(answer, route.rule, "POST", request, started)

    def _recorded(self, answer: Answer, rule: str, method: str, request: HttpRequest, started: float) -> Response:
        request_id = self.service.request_id(request.headers.get("x-request-id"))
        # Counted first, so that a caller who has the reply also finds it in the metrics.
        self.service.record(rule, method, answer.status, monotonic() - started, request_id, answer.fault)
        return response_of(answer, request_id)


def response_of(answer: Answer, request_id: str) -> Response:
    body = answer.body
    lines = f"content-type: {answer.content_type}\r\nx-request-id: {request_id}\r\nx-content-type-options: nosniff\r\n"
    if isinstance(body, bytes):
        lines += f"content-length: {len(body)}\r\n"
    for name, value in answer.headers:
        lines += f"{name}: {value}\r\n"
    return answer.status, lines.encode(), body


def _split(url: bytes) -> tuple[str, bytes]:
    """The decoded path, and the query string."""
    parts = URL.match(url)
    assert parts is not None
    return unquote(parts["path"]) or "/", parts["query"]
