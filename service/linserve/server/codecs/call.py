"""The stages of a prediction request, free of any transport: as it was sent, decoded, and scored."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import msgspec

from linserve.model import Model
from linserve.model.prediction import Prediction
from linserve.model.reading.rows import Read
from linserve.server.codecs.declaration import RequestOptions
from linserve.server.models.cache import WouldBlock
from linserve.terms.notes import Note

Query = tuple[tuple[str, str], ...]
Reply_co = TypeVar("Reply_co", covariant=True)

# Parsers hold the GIL, about 10 ms for each MiB, so a larger body is parsed by another process.
LARGE = 1 << 20
# A matrix of plain numbers is read about four times as fast, and sending it away would cost more than reading it.
LARGE_MATRIX = 4 * LARGE
# A larger reply is scored off the event loop, and encoded piece by piece while it is sent.
LARGE_REPLY = 4 * LARGE


class Call(msgspec.Struct, gc=False):
    """A request as it was sent, but decompressed. `headers` has lower-case names; `path` holds the route's variables.

    Unless it `may_block`, WouldBlock is raised in place of work that is too slow for an event loop.
    `model` is set once a version has been chosen, so that a failure can be logged under it.
    """

    body: bytes
    headers: Mapping[str, str]
    query: Query
    path: Mapping[str, str]
    may_block: bool = True
    model: Model | None = None

    def before_parsing(self, size: int) -> None:
        """Call this before making a Python object of each value in `size` bytes."""
        if size > LARGE and not self.may_block:
            raise WouldBlock


class DecodedRequest(msgspec.Struct, gc=False):
    """A request's options, and `read`, which turns its rows into cells for whichever version is chosen.

    `reply_form` is whatever the protocol's encoder needs to know. It must pickle, and be small.
    `version_label` is another server's name for a version, such as v0-1-0.

    `ids` name the rows, and `request_id` the whole request. `column(call, name, position)` gives a column's values as
    the caller wrote them, or None. It is called only for a record or a canary, and only after `read`. Unless the
    request `may_name_columns`, it certainly has no id column.
    """

    options: RequestOptions
    read: Callable[[Model], Read]
    reply_form: Any = None
    version_label: str | None = None
    column: Callable[[Call, str, int | None], Sequence[Any] | None] | None = None
    may_name_columns: bool = True
    ids: list[str] | None = None
    request_id: str | None = None


class PredictResult(msgspec.Struct, gc=False):
    """Scored rows. `reply_bytes` is an estimate of their size as JSON, and 0 for a single row.

    For recorded rows that came without `ids`, these are the ids that they have, and the `request_id` that any new
    ones were made from.
    """

    model: Model
    prediction: Prediction
    warnings: Sequence[Note] = ()
    reply_bytes: int = 0
    request_id: str | None = None
    ids: list[str] | None = None


class Codec(Protocol[Reply_co]):
    """A wire format. `decode` may run in a side process, so it must be a module's own function."""

    @property
    def decode(self) -> Callable[[Call], DecodedRequest]: ...

    @property
    def encode(self) -> Callable[[DecodedRequest, PredictResult], Reply_co]: ...
