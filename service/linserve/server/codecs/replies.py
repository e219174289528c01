"""Encoding predictions as JSON or CSV. A large reply is made piece by piece, so it is never in memory whole."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

from linserve.model import Model
from linserve.model.prediction import Prediction
from linserve.model.scoring.reasons import Reasons
from linserve.server.codecs.call import LARGE_REPLY, PredictResult
from linserve.server.codecs.declaration import PredictReply
from linserve.tables import safe_text
from linserve.terms.levels import spelled
from linserve.terms.notes import Note

Body = bytes | Iterator[bytes]

# From this many numbers on, orjson's writing straight from the array beats making a list first.
BULK_FROM = 16
# Each piece takes about a millisecond to encode.
PIECE_BYTES = 256 << 10


class NamedRows:
    """An array whose rows are encoded as objects, with a key for each column."""

    def __init__(self, names: Sequence[str], values: NDArray[np.float64]) -> None:
        self.names = names
        self.values = values

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "NamedRows":
        return NamedRows(self.names, self.values[rows])


def _encodable(array: NDArray[Any] | NamedRows | Reasons) -> Any:
    if isinstance(array, Reasons):
        return array.listed()
    if isinstance(array, NamedRows):
        return [dict(zip(array.names, row, strict=True)) for row in array.values.tolist()]
    if array.size < BULK_FROM or array.dtype.kind == "O":
        return array.tolist()
    return msgspec.Raw(_json_array(array))


# JSON for any value, which may hold arrays.
encode = msgspec.json.Encoder(enc_hook=_encodable).encode


def reply_of(
    model: Model, prediction: Prediction, warnings: Sequence[Note], ids: list[str] | None = None
) -> PredictReply:
    """The reply of /predict. Where it declares lists it holds arrays, which `encode` writes as lists."""
    card, values = model.card, prediction.predictions
    reply: Any = PredictReply(card.name, card.version, values.tolist() if len(values) == 1 else values)  # type: ignore[arg-type]
    if prediction.probabilities is not None:
        reply.classes, reply.probabilities = card.classes, prediction.probabilities
    reply.intervals, reply.ids = prediction.intervals, ids
    if prediction.contributions is not None:
        baseline, contributions = prediction.explanation()
        reply.baseline = baseline if isinstance(baseline, float) else baseline.tolist()
        reply.contributions = NamedRows(model.reader.names, contributions)
    if prediction.reasons is not None:
        reply.reasons = prediction.reasons
    if prediction.versions is not None:
        reply.versions, reply.baselines = prediction.versions, prediction.baselines
    if warnings:
        reply.warnings = list(warnings)
    return reply  # type: ignore[no-any-return]


def json_body(reply: object, result: PredictResult) -> Body:
    """`reply`, which holds the arrays of `result`, as JSON."""
    return json_pieces(reply, result) if result.reply_bytes > LARGE_REPLY else encode(reply)


def csv_body(result: PredictResult) -> Body:
    """A header, and a line for each row."""
    reasons, classes = result.prediction.reasons, result.model.card.classes
    columns = msgspec.structs.replace(result.prediction, reasons=None).columns(result.model)
    versions = result.prediction.versions
    names = chain(columns, reasons[:0].table() if reasons is not None else (), () if versions is None else ["version"])
    header = b",".join(map(_text_cell, names)) + b"\n"
    labels = columns.pop("prediction") if classes else None
    cell_of = {label: _text_cell(spelled(label)) + b"," for label in classes or ()}

    def lines_of(rows: slice) -> bytes:
        # The rows of a JSON matrix are lines of CSV already, and far quicker to write.
        lines = _json_array(np.column_stack([column[rows] for column in columns.values()]))[2:-2].split(b"],[")
        if labels is not None:
            lines = [cell_of[label] + line for label, line in zip(labels[rows].tolist(), lines, strict=True)]
        if reasons is not None:
            ranked = zip(*(column.tolist() for column in reasons[rows].table().values()), strict=True)
            lines = [b",".join([line, *map(_cell, cells)]) for line, cells in zip(lines, ranked, strict=True)]
        if versions is not None:
            lines = [b"%s,%d" % pair for pair in zip(lines, versions[rows].tolist(), strict=True)]
        return b"\n".join([*lines, b""])

    if result.reply_bytes > LARGE_REPLY:
        return chain([header], map(lines_of, _blocks(len(result.prediction.predictions), result)))
    return header + lines_of(slice(None))


def json_pieces(reply: object, result: PredictResult) -> Iterator[bytes]:
    """As `json_body`, with each array encoded a block of rows at a time."""
    arrays = []

    def leave_gap(array: Any) -> msgspec.Raw:
        arrays.append(array)
        return msgspec.Raw(b"[\0]")  # JSON has no zero bytes of its own.

    first, *following = msgspec.json.encode(reply, enc_hook=leave_gap).split(b"\0")
    yield first
    for array, after in zip(arrays, following, strict=True):
        for rows in _blocks(len(array), result):
            yield (b"," if rows.start else b"") + encode(array[rows])[1:-1]
        yield after


def _blocks(length: int, result: PredictResult) -> Iterator[slice]:
    step = math.ceil(length * PIECE_BYTES / result.reply_bytes)
    return (slice(start, start + step) for start in range(0, length, step))


def _json_array(values: NDArray[Any]) -> bytes:
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)


def _cell(value: str | float | None) -> bytes:
    return b"" if value is None else _text_cell(value) if isinstance(value, str) else orjson.dumps(value)


def _text_cell(text: str) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow([safe_text(text)])
    return line.getvalue().removesuffix("\r\n").encode()
