"""`:predict`, as KServe V1 and TensorFlow Serving speak it."""

from typing import Any

import msgspec

from linserve.errors import Invalid
from linserve.model.rows import Read, RowReader
from linserve.model.values import Unknown
from linserve.server.codecs.declaration import PredictReply
from linserve.server.codecs.replies import encode, reply_of, score
from linserve.server.codecs.requests import outside_options
from linserve.server.codecs.rows import Dialect, plain_rows, read_json
from linserve.server.protocols.call import Call, FindModel, Reply
from linserve.terms.names import fold


class ColumnarReply(PredictReply, kw_only=True):
    """TensorFlow Serving's clients look for `outputs` when they sent `inputs`."""

    outputs: Any


def predict(call: Call, find: FindModel) -> Reply:
    rows = read_json(DIALECT, call, outside_options(call), find)
    answer = score(rows.model, rows.cells, rows.wishes.asks, call.may_block)
    reply = reply_of(rows.model, answer, rows.warnings)
    if rows.key == "inputs":
        reply = ColumnarReply(*msgspec.structs.astuple(reply), outputs=reply.predictions)
    return Reply(encode(reply), rows.cells, answer.scores)


def read_instances(reader: RowReader, value: Any, unknown: Unknown) -> Read:
    """Rows, among which an object of arrays stands for as many rows as its arrays are long."""
    if isinstance(value, list) and any(map(_is_columns, value)):
        rows: list[Any] = []
        for instance in value:
            rows += _transposed(instance, len(rows)) if _is_columns(instance) else [instance]
        value = rows
    return plain_rows(reader, value, unknown)


def read_inputs(reader: RowReader, value: Any, unknown: Unknown) -> Read:
    """A tensor, one tensor under any name, an object of columns, or an object that is one row."""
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


DIALECT = Dialect({"instances": read_instances, "inputs": read_inputs}, "parameters", ("signature_name",))
