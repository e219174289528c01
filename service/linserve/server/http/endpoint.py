"""The HTTP side of a prediction: access, the body and its coding, and errors as replies.

Flask's view and the dispatcher of `linserve serve` both call it.
"""

from collections.abc import Callable
from io import BytesIO
from urllib.parse import parse_qsl

from linserve.errors import LinserveError
from linserve.server.budget import Reservation
from linserve.server.codecs.call import LARGE_MATRIX, Call, Query
from linserve.server.context import Service
from linserve.server.http.compression import decompressed
from linserve.server.http.replies import Answer, failure
from linserve.server.models.cache import WouldBlock
from linserve.server.protocols import WireProtocol

# More compressed bytes than this may take an event loop too long, however little they hold.
COMPRESSED_ON_LOOP = 64 << 10


def answer_prediction(
    service: Service, protocol: WireProtocol, call: Call, read_body: Callable[[int], bytes], memory: Reservation
) -> Answer:
    """The reply to a call whose body is still to be read. WouldBlock passes through, as does what `read_body` raises.

    `read_body(limit)` gives the whole body, or more than `limit` bytes of it. It is not called for a request that
    its headers rule out.
    """
    predictions, headers = service.predictions, call.headers
    try:
        caller = service.access.admit(headers)
        if (declared := headers.get("content-length", "")).isdecimal():
            predictions.check_size(int(declared))
        call.body = read_body(predictions.max_body)
        if "content-encoding" in headers:
            predictions.check_size(len(call.body))
            call.body = _decompressed(call, predictions.max_body)
    except LinserveError as error:
        predictions.observe_failure(error)
        return failure(error, protocol.error_body)
    try:
        return predictions.predict(protocol, call, memory, caller.scope)
    except WouldBlock:
        raise
    except Exception as error:
        return naming_model(failure(caller.redacted(error), protocol.error_body), call)


def naming_model(answer: Answer, call: Call) -> Answer:
    """Add to a failure's log fields the version that was chosen for its call, if one was."""
    if call.model and answer.fault:
        answer.fault.update(model=call.model.card.name, version=call.model.card.version)
    return answer


def query_of(text: bytes) -> Query:
    return tuple(parse_qsl(text.decode(errors="replace")))


def _decompressed(call: Call, limit: int) -> bytes:
    """The body, cut just past the size that `predict` would refuse or leave to a thread."""
    if not call.may_block:
        if len(call.body) > COMPRESSED_ON_LOOP:
            raise WouldBlock
        limit = min(limit, LARGE_MATRIX)
    return decompressed(BytesIO(call.body), call.headers["content-encoding"]).read(limit + 1)
