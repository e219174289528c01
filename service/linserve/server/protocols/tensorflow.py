"""KServe V1 and TensorFlow Serving: `:predict`, and a model's status."""

from typing import Any

import msgspec
from flask import Response
from msgspec import Struct

from linserve.errors import Invalid
from linserve.model.reading.rows import Read, RowReader
from linserve.model.reading.values import Unknown
from linserve.server.codecs.call import Call, DecodedRequest, PredictResult
from linserve.server.codecs.declaration import Ids, PredictReply, RequestOptions, Rows, Value
from linserve.server.codecs.replies import json_body, reply_of
from linserve.server.codecs.rows import JsonLayout, decode_rows, plain_rows
from linserve.server.http.replies import JSON, Answer, json_reply
from linserve.server.openapi import examples
from linserve.server.openapi.operation import HEAVY, Operation, about_a_model, ok
from linserve.server.protocols.protocol import ModelReady, Route, WireProtocol, model_at, names_route
from linserve.terms.names import fold

MODEL_RULES = ["/v1/models/<name>", "/v1/models/<name>/versions/<version>", "/v1/models/<name>/labels/<alias>"]


class InstancesRequest(Struct):
    instances: Rows | dict[str, list[Value]] | None = None
    inputs: Rows | dict[str, list[Value]] | None = None
    ids: Ids = None


class TensorFlowRequest(InstancesRequest):
    """Exactly one of `instances` and `inputs`: rows, or an object of columns. Other keys are ignored."""

    parameters: RequestOptions | None = None


class ColumnarReply(PredictReply, kw_only=True):
    """TensorFlow Serving's clients look for `outputs` when they sent `inputs`."""

    outputs: Any


class VersionStatus(Struct):
    version: str
    state: str
    status: dict[str, str]


class ModelStatus(ModelReady):
    model_version_status: list[VersionStatus]


def decode(call: Call) -> DecodedRequest:
    return decode_rows(LAYOUT, call)


def encode(request: DecodedRequest, result: PredictResult) -> Answer:
    reply = reply_of(result.model, result.prediction, result.warnings, result.ids)
    if request.reply_form == "inputs":
        reply = ColumnarReply(*msgspec.structs.astuple(reply), outputs=reply.predictions)
    return Answer(200, json_body(reply, result))


def model_status(**path: str) -> Response:
    status = VersionStatus(str(model_at(path).card.version), "AVAILABLE", {"error_code": "OK", "error_message": ""})
    return json_reply(ModelStatus(path["name"], True, [status]))


def read_instances(reader: RowReader, value: Any, unknown: Unknown) -> Read:
    """Rows, one tensor under any name, an object of columns, or an object that is one row.

    Among rows, KServe takes an object of arrays, or an array of objects, for a frame of several rows.
    """
    if isinstance(value, list) and any(_is_columns(each) or _is_records(each) for each in value):
        rows: list[Any] = []
        for each in value:
            rows += _transposed(each, len(rows)) if _is_columns(each) else each if _is_records(each) else [each]
        value = rows
    if not isinstance(value, dict):
        return plain_rows(reader, value, unknown)
    if not any(isinstance(column, list) for column in value.values()):
        return reader.rows([value], unknown)
    if len(value) == 1:
        ((name, tensor),) = value.items()
        if fold(name) not in map(fold, reader.names) and tensor and isinstance(tensor[0], list):
            return reader.rows(tensor, unknown)
    return reader.columns({name: _flat(column) for name, column in value.items()}, unknown)


def _is_columns(instance: Any) -> bool:
    return isinstance(instance, dict) and bool(instance) and all(isinstance(v, list) for v in instance.values())


def _is_records(instance: Any) -> bool:
    return isinstance(instance, list) and bool(instance) and all(isinstance(row, dict) for row in instance)


def _transposed(columns: dict[str, list[Any]], row: int) -> list[dict[str, Any]]:
    if len(set(map(len, columns.values()))) != 1:
        raise Invalid(
            f"Row {row}: the object's arrays differ in length. Give each a value per row.", "wrong_length", row
        )
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _flat(column: Any) -> Any:
    """A column of shape [N, 1] as one of shape [N]."""
    if isinstance(column, list) and all(isinstance(cell, list) and len(cell) == 1 for cell in column):
        return [cell[0] for cell in column]
    return column


LAYOUT = JsonLayout({"instances": read_instances, "inputs": read_instances}, "parameters")
PROTOCOL = WireProtocol(
    "KServe V1 and TensorFlow Serving",
    [f"{rule}:predict" for rule in MODEL_RULES],
    Operation(
        "Predict from instances or inputs. The reply to inputs repeats the predictions as outputs.",
        ok(PredictReply),
        HEAVY,
        {JSON: TensorFlowRequest},
        examples=examples.TENSORFLOW,
    ),
    decode,
    encode,
    [
        Route(MODEL_RULES, model_status, about_a_model("Whether a model answers.", ok(ModelStatus))),
        names_route("/v1/models"),
    ],
)
