"""The methods of the inference service, and the one place where a fault becomes a gRPC status.

A call is admitted, limited, counted and logged as a request over HTTP is, with its method's path as the route.
"""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from typing import Any, TypeAlias

import grpc
import msgspec

from linserve.errors import LinserveError, Malformed, NotFound, Unavailable
from linserve.server.access import ANONYMOUS
from linserve.server.budget import Reservation
from linserve.server.codecs.call import LARGE, Call
from linserve.server.codecs.paths import model_in_path
from linserve.server.context import Service
from linserve.server.grpc import codec
from linserve.server.grpc.messages import METHODS, SERVICE, message_class
from linserve.server.http.endpoint import naming_model
from linserve.server.http.replies import failure
from linserve.server.models.cache import WouldBlock
from linserve.server.protocols import open_inference
from linserve.server.tokens import Caller

Context: TypeAlias = grpc.aio.ServicerContext
Method = Callable[[Context, Caller, Call], Awaitable[bytes]]

CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    422: grpc.StatusCode.INVALID_ARGUMENT,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
# These need no token, and answer from memory.
PROBES = ("ServerLive", "ServerReady")
# A status message travels in a header, with up to 12 bytes for each character, and clients may refuse 8 KiB of those.
LONGEST_MESSAGE = 600


class InferenceService:
    """The Open Inference Protocol's gRPC service."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._loading = ThreadPoolExecutor(16, "grpc")
        self._large = ThreadPoolExecutor(4, "grpc-large")
        self._descriptions: dict[str, Callable[[Caller, Any], object]] = {
            "ServerLive": lambda *_: {"live": True},
            "ServerReady": lambda *_: {"ready": service.ready()},
            "ServerMetadata": lambda *_: open_inference.SERVER,
            "ModelReady": self._model_ready,
            "ModelMetadata": self._model_metadata,
            "RepositoryIndex": self._repository_index,
        }

    def handler(self) -> Any:
        """Requests are declared as streams, the same on the wire, so that none is read before it is admitted."""
        handlers = {name: grpc.stream_unary_rpc_method_handler(self._handler(name)) for name in METHODS}
        return grpc.method_handlers_generic_handler(SERVICE, handlers)

    def _handler(self, name: str) -> Callable[[Any, Context], Awaitable[bytes]]:
        service, route = self._service, f"/{SERVICE}/{name}"
        method: Method = self._infer if name == "ModelInfer" else partial(self._describe, name)

        async def handle(_: Any, context: Context) -> bytes:
            started, caller, is_read = monotonic(), ANONYMOUS, False
            headers = {key: value for key, value in context.invocation_metadata() if isinstance(value, str)}
            request_id, call = service.request_id(headers.get("x-request-id")), Call(b"", headers, (), {}, False)
            try:
                if name not in PROBES:
                    caller = service.access.admit(headers)
                call.body, is_read = await self._read(context), True
                reply = await method(context, caller, call)
            except Exception as error:
                if name == "ModelInfer" and not is_read:
                    service.predictions.observe_failure(error)
                answer = failure(caller.redacted(error), status=408 if isinstance(error, _Stalled) else None)
                service.record(
                    route, "POST", answer.status, monotonic() - started, request_id, naming_model(answer, call).fault
                )
                assert isinstance(answer.body, bytes)
                told = msgspec.json.decode(answer.body)
                trailers = (("x-request-id", request_id), ("linserve-code", told["code"]))
                code = CODES.get(answer.status, grpc.StatusCode.INTERNAL)
                await context.abort(code, told["error"][:LONGEST_MESSAGE].encode(errors="replace").decode(), trailers)
            service.record(route, "POST", 200, monotonic() - started, request_id, None)
            context.set_trailing_metadata((("x-request-id", request_id),))
            return reply

        return handle

    async def _read(self, context: Context) -> bytes:
        timeout = self._service.settings.upload_timeout
        try:
            async with asyncio.timeout(timeout):
                content = await context.read()
        except TimeoutError:
            raise _Stalled(f"The message took over {timeout:g} seconds. Send it again.", "request_timeout") from None
        if not isinstance(content, bytes):
            raise Malformed("The call ended without a whole message.", "incomplete_body")
        return content

    async def _infer(self, context: Context, caller: Caller, call: Call) -> bytes:
        predictions = self._service.predictions
        memory = Reservation(predictions.budget)
        work = None
        try:
            try:
                return predictions.predict(codec, call, memory, caller.scope)
            except WouldBlock:
                call.may_block = True
            pool = self._large if len(call.body) > LARGE else self._loading
            work = pool.submit(predictions.predict, codec, call, memory, caller.scope)
            return await asyncio.wrap_future(work)
        finally:
            if work and not work.done():
                # The client has given up, and the thread may still reserve more.
                work.add_done_callback(lambda _: memory.release())
            elif memory.size:
                context.add_done_callback(lambda _: memory.release())

    async def _describe(self, name: str, _: Context, caller: Caller, call: Call) -> bytes:
        describe = partial(self._descriptions[name], caller, codec.parse(message_class(f"{name}Request"), call.body))
        fields = describe() if name in PROBES else await asyncio.wrap_future(self._loading.submit(describe))
        content: bytes = message_class(f"{name}Response")(**msgspec.to_builtins(fields)).SerializeToString()
        return content

    def _model_metadata(self, caller: Caller, request: Any) -> object:
        wanted = model_in_path(**codec.model_path(request.name, request.version))
        loaded = self._service.predictions.choose(*wanted, scope=caller.scope)
        return open_inference.metadata_of(loaded.model, request.name)

    def _model_ready(self, caller: Caller, request: Any) -> object:
        try:
            self._model_metadata(caller, request)
        except (NotFound, Unavailable):
            return {"ready": False}
        return {"ready": True}

    def _repository_index(self, caller: Caller, request: Any) -> object:
        entries = open_inference.index_of(self._service, caller)
        return {"models": [entry for entry in entries if entry.state == "READY" or not request.ready]}


class _Stalled(LinserveError):
    """The client did not finish its message in time."""
