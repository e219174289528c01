"""Recorded rows as plain bytes, in which they wait in a worker and travel to the process that writes them.

A row's figures are float64: its time in seconds since 1970, its cells and its scores. Its line of text is its id, and
then a tab and the JSON of its unseen levels if it has any. An id is printable, so it holds no tab or line break.

A worker then keeps no Python object for a request. Kept objects would slow every later request, by moving the
interpreter's short-lived objects on into memory that is not in the processor's cache.
"""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from linserve.feedback.batches import AnsweredRows, VersionSummary
from linserve.model.card import Label
from linserve.server.feedback.naming import Unseen
from linserve.terms.inputs import Input

pack_time = struct.Struct("d").pack


def with_unseen(ids: Sequence[str], unseen: Unseen) -> list[str]:
    """The lines of rows, some of which have unseen levels."""
    levels: dict[int, dict[str, str]] = {}
    for name, texts in unseen.items():
        for row, text in texts.items():
            levels.setdefault(row, {})[name] = text
    lines = list(ids)
    for row, own in levels.items():
        lines[row] += "\t" + msgspec.json.encode(own).decode()
    return lines


def unpack(
    summary: VersionSummary, inputs: Sequence[Input], figures: bytearray, lines: bytearray, labels: list[Label]
) -> AnsweredRows:
    """Only a classifier has `labels`, which may depend on a request's threshold. A number follows from its score."""
    ids = lines.decode().split("\n")[:-1]
    unseen: dict[str, dict[int, str]] = {}
    for row, line in enumerate(ids if b"\t" in lines else ()):
        ids[row], _, levels = line.partition("\t")
        for name, text in msgspec.json.decode(levels or "{}").items():
            unseen.setdefault(name, {})[row] = text
    seconds, cells, scores = np.hsplit(np.frombuffer(figures).reshape(len(ids), -1), [1, 1 + len(inputs)])
    times, scores = (seconds.ravel() * 1e6).astype(np.int64), scores.copy()
    predictions: Any = labels or summary.family.mean(scores).ravel()
    return AnsweredRows(summary, inputs, ids, times, cells, predictions, scores, unseen)
