"""Recorded requests as MessagePack, in which they wait in a worker and travel to the process that writes them.

A worker then keeps no Python object for a request. Kept objects would slow every later request, by moving the
interpreter's short-lived objects on into memory that is not in the processor's cache.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from linserve.feedback.batches import AnsweredRows, VersionSummary
from linserve.model.card import Label
from linserve.server.feedback.naming import Unseen
from linserve.terms.inputs import Input

# MessagePack's mark for an array whose length follows in four bytes.
ARRAY = b"\xdd"


class PackedRequest(msgspec.Struct, array_like=True, gc=False):
    """`time` is in nanoseconds since 1970. `ids` has a line for each row, since no id holds a line break.

    Only a classifier has `labels`, which may depend on the request's threshold. A number follows from its score.
    """

    time: int
    ids: str
    cells: bytes
    scores: bytes
    labels: list[Label] | None
    unseen: Unseen | None


pack = msgspec.msgpack.Encoder().encode


def unpack(summary: VersionSummary, inputs: Sequence[Input], packed: bytearray, count: int) -> AnsweredRows:
    """The rows of so many requests, which were packed one after another."""
    requests = msgspec.msgpack.decode(ARRAY + count.to_bytes(4) + packed, type=list[PackedRequest])
    ids = "\n".join([request.ids for request in requests]).split("\n")
    cells = np.frombuffer(b"".join([request.cells for request in requests])).reshape(len(ids), len(inputs))
    scores = np.frombuffer(b"".join([request.scores for request in requests])).reshape(len(ids), -1)
    sizes = np.array([len(request.scores) for request in requests]) // scores[0].nbytes
    times = np.repeat([request.time for request in requests], sizes) // 1000
    labels: list[Label] = []
    unseen: dict[str, dict[int, str]] = {}
    for request, first in zip(requests, (sizes.cumsum() - sizes).tolist(), strict=True):
        if request.labels:
            labels += request.labels
        if request.unseen:
            for name, texts in request.unseen.items():
                unseen.setdefault(name, {}).update({first + row: text for row, text in texts.items()})
    predictions: Any = labels or summary.family.mean(scores).ravel()
    return AnsweredRows(summary, inputs, ids, times, cells, predictions, scores, unseen)
