"""A prediction request and its reply, free of any web framework."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.server.models.cache import WouldBlock
from linserve.terms.inputs import Matrix

# Parsers hold the GIL, about 10 ms for each MiB, so a larger body is answered by another process.
LARGE = 1 << 20
# A matrix of plain numbers is read about four times as fast, and sending it away would cost more than reading it.
LARGE_MATRIX = 4 * LARGE


@dataclass(slots=True)
class Call:
    """`body` is already decompressed, `headers` has lower-case names, and `path` holds the route's variables.

    Unless it `may_block`, a handler raises WouldBlock in place of work that is too slow for an event loop.
    """

    body: bytes
    headers: Mapping[str, str]
    query: Mapping[str, str]
    path: Mapping[str, str]
    may_block: bool = True

    def before_parsing(self, size: int) -> None:
        """Call this before making a Python object of each value in `size` bytes."""
        if size > LARGE and not self.may_block:
            raise WouldBlock


@dataclass(slots=True)
class Reply:
    """A successful answer, with the `cells` that were scored and their `scores`, for metrics and drift."""

    body: bytes
    cells: Matrix
    scores: Matrix
    content_type: str = "application/json"
    headers: tuple[tuple[str, str], ...] = ()


# Takes a model reference, or None for the default model. It raises a LinserveError when there is none.
FindModel = Callable[[str | None], Model]
Handler = Callable[[Call, FindModel], Reply]


class Route(NamedTuple):
    """A POST route: its Werkzeug `rule`, and the JSON that its clients expect for an error."""

    rule: str
    handler: Handler
    error_body: Callable[[LinserveError], dict[str, Any]] = LinserveError.to_dict
