"""An inference request's tensors become a model's cells."""

import re
from typing import Any

import msgspec
import numpy as np

from linserve.errors import Invalid, Malformed, quoted
from linserve.feedback.ids import ID_COLUMN, checked_ids, id_text
from linserve.model import Model
from linserve.model.reading.rows import Read, RowReader, Values
from linserve.model.reading.values import Unknown
from linserve.server.codecs.call import Call, DecodedRequest
from linserve.server.codecs.fast.json_arrays import BULK_FROM, numbers
from linserve.server.codecs.json_bodies import decode_object
from linserve.server.codecs.options import request_options, url_options
from linserve.server.codecs.tensors import Tensor, read_values
from linserve.server.protocols.open_inference.messages import (
    JSON_LENGTH,
    InferRequest,
    ReplyForm,
)
from linserve.terms.names import fold

EXAMPLE = '{"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [1, 2]}]}'
DATA = re.compile(rb'"data"\s*:\s*(?=\[)')

_decode = msgspec.json.Decoder(InferRequest).decode


def decode(call: Call) -> DecodedRequest:
    length = _json_length(call)
    return decode_request(call, _request(call, call.body[:length]), memoryview(call.body)[length:])


def decode_request(call: Call, request: InferRequest, binary: memoryview) -> DecodedRequest:
    """The part of decoding that gRPC shares. `binary` holds the tensors that have a `binary_data_size`."""
    parameters, (in_url, label) = request.parameters or {}, url_options(call)
    options = request_options(in_url, parameters)

    values: list[Values] = []
    width = 0

    def read(model: Model) -> Read:
        nonlocal values, width
        if not _is_matrix(model.reader, request.inputs):
            call.before_parsing(len(call.body))
        tensors, width = request.inputs, len(model.reader.names)
        values = own = read_values(tensors, binary)
        if len(tensors) == 2 and (at := _find(tensors, ID_COLUMN)) is not None and not _takes(model.reader, ID_COLUMN):
            tensors, own = [tensors[1 - at]], [own[1 - at]]
        return _cells(model.reader, tensors, own, options.unknown)

    def column(_: Call, name: str, position: int | None) -> list[Any] | None:
        return _column(request.inputs, values, name, position, width)

    form = ReplyForm(call.path["name"], request.id, request.outputs, parameters.get("binary_data_output") is True)
    ids = None if parameters.get("ids") is None else checked_ids(parameters["ids"])
    return DecodedRequest(options, read, form, label, column, True, ids, request.id and id_text(request.id))


def _json_length(call: Call) -> int:
    text = call.headers.get(JSON_LENGTH)
    if text is None:
        return len(call.body)
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= len(call.body)):
        message = f"Inference-Header-Content-Length is {quoted(text)}, but the body has {len(call.body)} bytes."
        raise Malformed(message, "invalid_request")
    return int(text)


def _request(call: Call, text: bytes) -> InferRequest:
    try:
        if len(text) >= BULK_FROM and (request := _with_numbers_in_bulk(call, text)):
            return request
        call.before_parsing(len(text))
        return _decode(text)
    except (ValueError, RecursionError):
        pass
    call.before_parsing(len(text))
    plain = decode_object(text, example=EXAMPLE)
    try:
        request = msgspec.convert(plain, InferRequest)
        (request.id or "").encode()
    except ValueError as error:
        raise Malformed(f"The body is not an inference request: {error}.", "invalid_request") from None
    return request


def _with_numbers_in_bulk(call: Call, text: bytes) -> InferRequest | None:
    """A request for one tensor of numbers, which are cut out and parsed straight into an array."""
    if not (found := DATA.search(text)):
        return None
    start = found.end()
    # An array of numbers ends at the last bracket before the tensor's next key or its closing brace.
    stops = [stop for mark in (b'"', b"}") if (stop := text.find(mark, start)) > 0]
    end = text.rfind(b"]", start, min(stops, default=start)) + 1
    if not end or text.find(b'"data"', end) > 0:
        return None
    call.before_parsing(len(text) - (end - start))
    request = _decode(text[:start] + b"true" + text[end:])
    if len(request.inputs) != 1 or (tensor := request.inputs[0]).data is not True:
        return None
    tensor.data = numbers(text[start:end])
    if tensor.data is None or (tensor.data.ndim == 2 and list(tensor.data.shape) != tensor.shape):
        return None
    return request


def _is_matrix(reader: RowReader, tensors: list[Tensor]) -> bool:
    """Whether the one tensor is a numeric model's cells as it stands."""
    if not reader.numeric or len(tensors) != 1:
        return False
    return tensors[0].datatype not in ("BYTES", "BOOL") and tensors[0].shape[1:] == [len(reader.names)]


def _cells(reader: RowReader, tensors: list[Tensor], values: list[Values], unknown: Unknown) -> Read:
    if len(tensors) == 1:
        (tensor,), (flat,), width = tensors, values, len(reader.names)
        is_column = tensor.shape[1:] in ([], [1])
        if not (is_column and width > 1 and _takes(reader, tensor.name)):
            # A flat tensor is a single input's column, or else one row.
            given = tensor.shape[1] if len(tensor.shape) == 2 else 1 if width == 1 else len(flat)
            return reader.rows(_as_rows(flat, given), unknown)
    for tensor in tensors:
        if tensor.shape[1:] not in ([], [1]):
            message = (
                f"Tensor {quoted(tensor.name)} has shape {tensor.shape}. "
                "Send one tensor of shape [rows, inputs], or one of shape [rows] per input."
            )
            raise Invalid(message, "invalid_tensor")
    columns = {tensor.name: flat for tensor, flat in zip(tensors, values, strict=True)}
    if len(columns) < len(tensors):
        reader.bind([tensor.name for tensor in tensors], None)
    return reader.columns(columns, unknown)


def _takes(reader: RowReader, name: str) -> bool:
    return fold(name) in map(fold, reader.names)


def _find(tensors: list[Tensor], name: str) -> int | None:
    return next((at for at, tensor in enumerate(tensors) if fold(tensor.name) == fold(name)), None)


def _column(
    tensors: list[Tensor], values: list[Values], name: str, position: int | None, width: int
) -> list[Any] | None:
    """The tensor of that name, or else a column of the one that holds all the inputs."""
    if len(tensors) > 1 and (at := _find(tensors, name)) is not None:
        return list(values[at])
    if position is None:
        return None
    at = int(len(tensors) > 1 and _find(tensors, ID_COLUMN) == 0)
    return list(values[at][position::width])


def _as_rows(flat: Values, width: int) -> Values:
    if not len(flat):
        return []
    if isinstance(flat, np.ndarray):
        return flat.reshape(-1, width)
    return [flat[start : start + width] for start in range(0, len(flat), width)]
