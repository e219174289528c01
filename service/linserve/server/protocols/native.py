"""POST /predict."""

import math

from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from linserve.options import Reading
from linserve.server.codecs.call import Call, DecodedRequest, PredictResult
from linserve.server.codecs.declaration import PredictReply, PredictRequest, RequestOptions
from linserve.server.codecs.options import OPTIONS, check_keys
from linserve.server.codecs.replies import csv_body
from linserve.server.codecs.rows import JsonLayout, decode_rows, plain_rows
from linserve.server.codecs.tabular import READING, decode_table, is_table
from linserve.server.http.replies import JSON, Answer
from linserve.server.openapi import examples
from linserve.server.openapi.operation import CSV, HEAVY, Operation
from linserve.server.protocols.protocol import WireProtocol, encode_json

# Only null means missing here, so NaN is refused as Infinity is, even where the model imputes.
LAYOUT = JsonLayout({"instances": plain_rows}, strict=True, constant=lambda _: math.inf)


def decode(call: Call) -> DecodedRequest:
    as_table = is_table(call)
    if call.query:
        check_keys(dict(call.query), OPTIONS + READING if as_table else OPTIONS)
    request = decode_table(call) if as_table else decode_rows(LAYOUT, call)
    accept = call.headers.get("accept", "")
    request.reply_form = parse_accept_header(accept, MIMEAccept).best_match((JSON, CSV)) if "csv" in accept else JSON
    return request


def encode(request: DecodedRequest, result: PredictResult) -> Answer:
    if request.reply_form != CSV:
        return encode_json(request, result)
    # What has no place in a table goes in headers.
    headers = [("linserve-model", f"{result.model.card.name}@{result.model.card.version}")]
    if result.warnings:
        headers.append(("linserve-warnings", str(len(result.warnings))))
    if result.request_id:
        headers.append(("linserve-id", result.request_id))
    return Answer(200, csv_body(result), "text/csv; charset=utf-8", tuple(headers))


PROTOCOL = WireProtocol(
    "Predict",
    ["/predict"],
    Operation(
        "Predict. An option may stand in the body or in the query. The options for reading apply to CSV.",
        {200: {JSON: PredictReply, CSV: str}},
        HEAVY,
        {JSON: PredictRequest, CSV: str},
        (RequestOptions, Reading),
        examples.PREDICT,
    ),
    decode,
    encode,
)
