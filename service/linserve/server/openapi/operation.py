"""The description of one route, from which its part of the OpenAPI document is made."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from linserve.server.http.replies import JSON
from linserve.server.openapi import examples
from linserve.server.openapi.examples import Example

CSV, HTML, TEXT, BINARY, FORM = "text/csv", "text/html", "text/plain", "application/octet-stream", "multipart/form-data"

# A body's type for each media type.
Content = Mapping[str, Any]
Bytes = Annotated[str, Meta(extra_json_schema={"format": "binary"})]

# The statuses with which each kind of route may refuse.
LOOK_UP = (404, 422, 503)
WITH_BODY = (400, 413, *LOOK_UP)
CHANGE = (409, *WITH_BODY)
# A large body waits for a side process, and is turned away when too many do.
HEAVY = (429, *WITH_BODY)


class Operation(NamedTuple):
    """The first sentence of `text` is the summary. `refusals` are the statuses of errors other than access."""

    text: str
    replies: Mapping[int, Content]
    refusals: Sequence[int] = ()
    body: Content | None = None
    query: Sequence[type[Struct]] = ()
    examples: Sequence[Example] = ()


def ok(shape: Any) -> dict[int, Content]:
    return {200: {JSON: shape}}


def about_a_model(text: str, replies: Mapping[int, Content]) -> Operation:
    return Operation(text, replies, LOOK_UP, examples=examples.READ)
