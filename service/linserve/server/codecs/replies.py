"""Scoring a request's cells, and writing the answer as JSON or CSV."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from linserve.errors import TooLarge
from linserve.model import Model
from linserve.model.prediction import Asks, Prediction, predict
from linserve.server.codecs.declaration import PredictReply
from linserve.server.models.cache import WouldBlock
from linserve.server.protocols.call import Reply
from linserve.tables import safe_text
from linserve.terms.inputs import Matrix
from linserve.terms.levels import spelled
from linserve.terms.notes import Note

# Probabilities and contributions multiply a body's size, so the limit on bytes does not bound them.
MAX_EXTRA_FIGURES = 10_000_000
# Each is about 20 ms of an event loop's time.
FIGURES_ON_LOOP, WORK_ON_LOOP = 200_000, 20_000_000
# From this many numbers on, orjson's writing straight from the array beats making a list first.
BULK_FROM = 16

encode = msgspec.json.Encoder().encode


def score(model: Model, cells: Matrix, asks: Asks, may_block: bool) -> Prediction:
    classes, per_row = model.card.classes, 0
    if classes or asks.explain:
        per_row = len(classes or ()) + asks.explain * cells.shape[1] * len(model.parameters.intercept)
        if len(cells) * per_row > MAX_EXTRA_FIGURES:
            message = (
                f"The reply would hold {len(cells) * per_row:,} probabilities and contributions, and the limit is "
                f"{MAX_EXTRA_FIGURES:,}. Send at most {MAX_EXTRA_FIGURES // per_row:,} rows at a time."
            )
            raise TooLarge(message, "reply_too_large")
    if not may_block and (
        len(cells) * (1 + per_row) > FIGURES_ON_LOOP
        or (asks.interval is not None and model.predictor.spread_work(len(cells)) > WORK_ON_LOOP)
    ):
        raise WouldBlock
    return predict(model, cells, asks)


def figures(values: NDArray[Any]) -> Any:
    """An array as something that `encode` writes as a JSON array."""
    if values.size < BULK_FROM or values.dtype.kind == "O":
        return values.tolist()
    return msgspec.Raw(_json_array(values))


def reply_of(model: Model, answer: Prediction, warnings: Sequence[Note]) -> PredictReply:
    card = model.card
    reply = PredictReply(card.name, card.version, figures(answer.predictions))
    if answer.probabilities is not None:
        reply.classes, reply.probabilities = card.classes, figures(answer.probabilities)
    if answer.intervals is not None:
        reply.intervals = figures(answer.intervals)
    if answer.contributions is not None:
        baseline, contributions = answer.explanation()
        reply.baseline = baseline if isinstance(baseline, float) else baseline.tolist()
        reply.contributions = [dict(zip(model.reader.names, row, strict=True)) for row in contributions.tolist()]
    if warnings:
        reply.warnings = list(warnings)
    return reply


def prefers_csv(accept: str) -> bool:
    return parse_accept_header(accept, MIMEAccept).best_match(("application/json", "text/csv")) == "text/csv"


def csv_reply(model: Model, cells: Matrix, answer: Prediction, warnings: Sequence[Note]) -> Reply:
    """A line per row. What has no place in a table, the model's version and any warnings, goes in headers."""
    columns = answer.columns(model)
    header = b",".join(map(_text_cell, columns))
    if model.card.classes is None:
        lines = _number_lines(columns)
    else:
        written = {label: _text_cell(spelled(label)) + b"," for label in model.card.classes}
        labels = columns.pop("prediction").tolist()
        lines = [written[label] + line for label, line in zip(labels, _number_lines(columns), strict=True)]
    headers = [("linserve-model", f"{model.card.name}@{model.card.version}")]
    if warnings:
        headers.append(("linserve-warnings", str(len(warnings))))
    return Reply(b"\n".join([header, *lines, b""]), cells, answer.scores, "text/csv; charset=utf-8", tuple(headers))


def _number_lines(columns: Mapping[str, NDArray[Any]]) -> list[bytes]:
    """The rows of a JSON matrix are lines of CSV already, and far quicker to write."""
    return _json_array(np.column_stack(list(columns.values())))[2:-2].split(b"],[")


def _json_array(values: NDArray[Any]) -> bytes:
    return orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)


def _text_cell(text: str) -> bytes:
    line = io.StringIO()
    csv.writer(line).writerow([safe_text(text)])
    return line.getvalue().removesuffix("\r\n").encode()
