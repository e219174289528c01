"""MLflow's scoring server: `/invocations`, its probes and its version."""

from typing import Any

from flask import Response
from msgspec import Struct

from linserve.errors import Invalid, LinserveError, Malformed
from linserve.model.reading.rows import Read, RowReader
from linserve.model.reading.values import Unknown, described
from linserve.server.access import checks_models
from linserve.server.codecs.call import Call, DecodedRequest
from linserve.server.codecs.declaration import PredictReply, RequestOptions, Row, Value
from linserve.server.codecs.rows import JsonLayout, decode_rows, plain_rows
from linserve.server.codecs.tabular import decode_table, is_table
from linserve.server.http.replies import JSON, status_of
from linserve.server.openapi import examples
from linserve.server.openapi.operation import CSV, HEAVY, TEXT, Operation, ok
from linserve.server.protocols.protocol import Route, WireProtocol, encode_json, readiness_route
from linserve.server.protocols.tensorflow import InstancesRequest, read_instances
from linserve.version import __version__

ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


class SplitFrame(Struct):
    data: list[list[Value]]
    columns: list[str] | None = None


class MLflowRequest(InstancesRequest):
    """Exactly one of `dataframe_split`, `dataframe_records`, `instances` and `inputs`. Other keys are ignored."""

    dataframe_split: SplitFrame | None = None
    dataframe_records: list[Row] | None = None
    params: RequestOptions | None = None


def decode(call: Call) -> DecodedRequest:
    return decode_table(call) if is_table(call) else decode_rows(LAYOUT, call)


@checks_models
def server_version() -> Response:
    return Response(__version__, content_type=TEXT)


def error_body(error: LinserveError) -> dict[str, Any]:
    return error.to_dict() | {"error_code": ERROR_CODES.get(status_of(error), "BAD_REQUEST"), "message": error.message}


def _read_split(reader: RowReader, frame: Any, unknown: Unknown) -> Read:
    """pandas' "split" form. Without names, or with pandas' default of 0, 1, ..., columns bind by position."""
    if isinstance(frame, list):
        return reader.rows(frame, unknown)
    if not isinstance(frame, dict) or not isinstance(frame.get("data"), list):
        raise Malformed('dataframe_split must look like {"columns": ["a", "b"], "data": [[1, 2]]}.', "invalid_request")
    names, data = frame.get("columns"), frame["data"]
    if names is None or (isinstance(names, list) and names == list(range(len(names))) and "0" not in reader.names):
        return reader.rows(data, unknown)
    if not isinstance(names, list) or not all(isinstance(name, str | int) for name in names):
        raise Malformed("The columns of dataframe_split must be an array of names.", "invalid_request")
    position_of = {name: position for position, name in enumerate(names)}
    positions = [position_of[key] for key in reader.bind(names, None)]
    for index, row in enumerate(data):
        if not isinstance(row, list) or len(row) != len(names):
            found = f"has {len(row)} values" if isinstance(row, list) else f"is {described(row)}"
            raise Invalid(f"Row {index} {found}, but there are {len(names)} columns.", "wrong_length", index)
    in_order = positions == list(range(len(names)))
    return reader.rows(data if in_order else [[row[position] for position in positions] for row in data], unknown)


LAYOUT = JsonLayout(
    {
        "dataframe_split": _read_split,
        "dataframe_records": plain_rows,
        "instances": read_instances,
        "inputs": read_instances,
    },
    "params",
)
PROTOCOL = WireProtocol(
    "MLflow",
    ["/invocations"],
    Operation(
        "Predict from a frame. An error also has MLflow's error_code and message.",
        ok(PredictReply),
        HEAVY,
        {JSON: MLflowRequest, CSV: str},
        (RequestOptions,),
        examples.MLFLOW,
    ),
    decode,
    encode_json,
    [
        readiness_route("/ping", "/health"),
        Route(["/version"], server_version, Operation("The server's version.", {200: {TEXT: str}})),
    ],
    error_body,
)
