"""JSON replies, and the one place where a fault becomes a status and a body."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from flask import Response, g

from linserve import errors
from linserve.errors import LinserveError
from linserve.server.logs import crash_fields

JSON = "application/json"

STATUSES: dict[type, int] = {
    errors.Malformed: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Invalid: 422,
    errors.Busy: 429,
    errors.Unavailable: 503,
}
STATUS_HEADERS = {401: (("www-authenticate", "Bearer"),), 429: (("retry-after", "5"),), 503: (("retry-after", "2"),)}


class Answer(msgspec.Struct, gc=False):
    """An HTTP reply, which Flask or the connection itself can send. A large body comes in pieces.

    For a failure, `fault` holds what the log should say of it.
    """

    status: int
    body: bytes | Iterator[bytes]
    content_type: str = JSON
    headers: tuple[tuple[str, str], ...] = ()
    fault: dict[str, Any] | None = None


def status_of(error: LinserveError) -> int:
    return next((STATUSES[kind] for kind in type(error).__mro__ if kind in STATUSES), 500)


def failure(
    error: Exception,
    body_of: Callable[[LinserveError], dict[str, Any]] = LinserveError.to_dict,
    status: int | None = None,
) -> Answer:
    """The answer to any exception. One that is not ours is a bug, whose details go only to the log."""
    details = {}
    if not isinstance(error, LinserveError):
        details = crash_fields(error)
        message = "The server failed on this request. Its log has the details, under this reply's X-Request-ID."
        error = LinserveError(message, "internal_error")
    status = status or status_of(error)
    body = json.dumps(body_of(error)).encode()
    return Answer(status, body, JSON, STATUS_HEADERS.get(status, ()), {"code": error.code} | details)


def json_answer(value: Any, status: int = 200) -> Answer:
    return Answer(status, msgspec.json.encode(value))


def json_reply(value: Any, status: int = 200) -> Response:
    """`value` as JSON, with keys in their own order and null for a figure that is not finite."""
    return as_response(json_answer(value, status))


def as_response(answer: Answer) -> Response:
    if answer.fault:
        g.fault = answer.fault
    return Response(answer.body, answer.status, list(answer.headers), content_type=answer.content_type)


def request_id() -> str:
    """The current request's X-Request-ID."""
    return str(g.request_id)
