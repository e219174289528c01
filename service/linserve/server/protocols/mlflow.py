"""MLflow's `/invocations`."""

from typing import Any

from linserve.errors import Invalid, LinserveError, Malformed
from linserve.model.rows import Read, RowReader
from linserve.model.values import Unknown, described
from linserve.server.codecs.replies import encode, reply_of, score
from linserve.server.codecs.requests import outside_options
from linserve.server.codecs.rows import Dialect, plain_rows, read_json
from linserve.server.codecs.tabular import is_table, read_table
from linserve.server.http.replies import status_of
from linserve.server.protocols.call import Call, FindModel, Reply
from linserve.server.protocols.tensorflow import read_inputs, read_instances

ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def invoke(call: Call, find: FindModel) -> Reply:
    rows = read_table(call, find) if is_table(call) else read_json(DIALECT, call, outside_options(call), find)
    answer = score(rows.model, rows.cells, rows.wishes.asks, call.may_block)
    return Reply(encode(reply_of(rows.model, answer, rows.warnings)), rows.cells, answer.scores)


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


DIALECT = Dialect(
    {
        "dataframe_split": _read_split,
        "dataframe_records": plain_rows,
        "instances": read_instances,
        "inputs": read_inputs,
    },
    "params",
)
