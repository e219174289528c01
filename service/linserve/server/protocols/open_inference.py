"""The Open Inference Protocol, which KServe V2, MLServer and Triton speak: `/infer`, metadata and health."""

import re
from itertools import chain
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from flask import Response
from numpy.typing import NDArray

from linserve.errors import Invalid, LinserveError, Malformed, quoted, suggestion
from linserve.feedback.ids import ID_COLUMN, checked_ids, id_text
from linserve.model import Model
from linserve.model.prediction import Prediction
from linserve.model.rows import Read, RowReader, Values
from linserve.model.values import Unknown
from linserve.server.access import caller, checks_models, public, reads
from linserve.server.codecs.call import Call, DecodedRequest, PredictResult
from linserve.server.codecs.fast.json_arrays import BULK_FROM, numbers
from linserve.server.codecs.json_bodies import decode_object
from linserve.server.codecs.options import request_options, url_options
from linserve.server.codecs.replies import json_body, json_pieces
from linserve.server.codecs.tensors import DATATYPES, Tensor, TensorParameters, read_values, to_bytes
from linserve.server.context import Service, current
from linserve.server.http.replies import JSON, Answer, json_reply
from linserve.server.openapi import examples
from linserve.server.openapi.operation import BINARY, HEAVY, Bytes, Operation, about_a_model, ok
from linserve.server.protocols.protocol import (
    Health,
    ModelReady,
    Route,
    WireProtocol,
    model_at,
    names_route,
    readiness_route,
)
from linserve.server.tokens import Caller
from linserve.terms.names import fold
from linserve.version import __version__

JSON_LENGTH = "inference-header-content-length"
EXAMPLE = '{"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64", "data": [1, 2]}]}'
MODEL_RULES = ["/v2/models/<name>", "/v2/models/<name>/versions/<version>"]
DATA = re.compile(rb'"data"\s*:\s*(?=\[)')
# KServe's runtimes give their one output this name, and the shape [N] where MLServer's is [N, 1].
KSERVE_OUTPUT = "output-0"


class RequestedOutput(msgspec.Struct):
    name: str
    parameters: TensorParameters | None = None


class InferRequest(msgspec.Struct):
    """`inputs` is one [rows, inputs] tensor, or one tensor per input. `parameters` may hold prediction options.

    A further tensor called id names the rows. Without one, recorded rows are named after the request's `id`.
    """

    inputs: list[Tensor]
    id: str | None = None
    parameters: dict[str, Any] | None = None
    outputs: list[RequestedOutput] | None = None


class InferReply(msgspec.Struct, omit_defaults=True):
    model_name: str
    model_version: str
    outputs: list[Tensor]
    id: str | None = None
    parameters: dict[str, str] | None = None


class ServerMetadata(msgspec.Struct):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(msgspec.Struct):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(msgspec.Struct):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class IndexEntry(msgspec.Struct, omit_defaults=True):
    name: str
    state: Literal["READY", "UNAVAILABLE"]
    reason: str
    version: str | None = None


class ReplyForm(NamedTuple):
    """What a request says about its reply. `name` is the model's name as the URL spells it."""

    name: str
    id: str | None
    outputs: list[RequestedOutput] | None
    all_binary: bool


SERVER = ServerMetadata("linserve", __version__, ["binary_tensor_data"])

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
    return DecodedRequest(options, read, form, label, column, ids, request.id and id_text(request.id))


def infer_reply(request: DecodedRequest, result: PredictResult) -> tuple[InferReply, list[bytes]]:
    """The reply, over HTTP or gRPC, and the bytes of those of its tensors that have no `data`."""
    form: ReplyForm = request.reply_form
    outputs, binary = _outputs(result.prediction, form.outputs, form.all_binary)
    reply = InferReply(
        form.name.partition("@")[0],
        str(result.model.card.version),
        outputs,
        result.request_id if form.id is None else form.id,
    )
    if result.warnings:
        reply.parameters = {"warnings": " ".join(note.message for note in result.warnings)}
    if result.request_id and result.request_id != reply.id:
        # The request's own id cannot name a row.
        reply.parameters = (reply.parameters or {}) | {"id": result.request_id}
    return reply, binary


def encode(request: DecodedRequest, result: PredictResult) -> Answer:
    reply, binary = infer_reply(request, result)
    head = json_body(reply, result)
    if not binary:
        return Answer(200, head)
    if isinstance(head, bytes):
        return Answer(200, b"".join([head, *binary]), BINARY, ((JSON_LENGTH, str(len(head))),))
    # JSON that is too large to hold is encoded twice: first to learn its length.
    length = sum(map(len, head))
    return Answer(200, chain(json_pieces(reply, result), binary), BINARY, ((JSON_LENGTH, str(length)),))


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


def _outputs(
    answer: Prediction, requested: list[RequestedOutput] | None, all_binary: bool
) -> tuple[list[Tensor], list[bytes]]:
    """The tensors asked for, and the bytes of those that are to follow the JSON."""
    available = {"predict": answer.predictions[:, None]}
    if answer.intervals is not None:
        available["intervals"] = answer.intervals
    if answer.contributions is not None:
        baseline, available["contributions"] = answer.explanation()
        available["baseline"] = np.atleast_1d(baseline)
    if answer.reasons is not None:
        available["reasons"], available["reason_contributions"] = answer.reasons.names, answer.reasons.contributions
    if answer.baselines is not None:
        available["baselines"] = answer.baselines
    if answer.versions is not None:
        available["version"] = answer.versions
    if not requested:
        requested = [RequestedOutput(name) for name in available]
    elif answer.versions is not None:
        requested = [*requested, RequestedOutput("version")]
    available[KSERVE_OUTPUT] = answer.predictions
    if answer.probabilities is not None:
        available["predict_proba"] = answer.probabilities
    tensors: list[Tensor] = []
    binary: list[bytes] = []
    for output in requested:
        if output.name not in available:
            message = f"This model has no output {quoted(output.name)} here. {suggestion(output.name, available)}"
            raise Invalid(message, "unknown_output")
        if any(tensor.name == output.name for tensor in tensors):
            raise Invalid(f"Output {quoted(output.name)} is asked for twice. Keep one.", "unknown_output")
        asked = output.parameters.binary_data if output.parameters else None
        as_bytes = all_binary if asked is None else asked
        tensors.append(_tensor(output.name, available[output.name], binary if as_bytes else None))
    return tensors, binary


def _tensor(name: str, values: NDArray[Any], binary: list[bytes] | None) -> Tensor:
    """With a list for `binary`, the values are added to it as bytes instead of going into the tensor."""
    parameters = TensorParameters("np")
    tensor = Tensor(name, list(values.shape), DATATYPES[values.dtype.kind], parameters)
    if binary is None:
        tensor.data = values.ravel()
    else:
        binary.append(to_bytes(values))
        parameters.binary_data_size = len(binary[-1])
    return tensor


@checks_models
def server_metadata() -> Response:
    return json_reply(SERVER)


@public
def server_live() -> Response:
    return json_reply(Health(live=True, ready=current().ready()))


def model_metadata(**path: str) -> Response:
    return json_reply(metadata_of(model_at(path), path["name"]))


def metadata_of(model: Model, name: str) -> ModelMetadata:
    card = model.card
    inputs = [TensorMetadata(each.name, "FP64" if each.type == "number" else "BYTES", [-1]) for each in card.inputs]
    outputs = [TensorMetadata("predict", DATATYPES[model.labels.dtype.kind] if card.classes else "FP64", [-1, 1])]
    if card.classes:
        outputs.append(TensorMetadata("predict_proba", "FP64", [-1, len(card.classes)]))
    return ModelMetadata(name, [str(card.version)], "linserve", inputs, outputs)


def model_ready(**path: str) -> Response:
    model_at(path)
    return json_reply(ModelReady(path["name"], True))


@reads
@checks_models
def repository_index() -> Response:
    return json_reply(index_of(current(), caller()))


def index_of(service: Service, asker: Caller) -> list[IndexEntry]:
    return [_index_entry(service, asker, name) for name in service.names(asker)]


def _index_entry(service: Service, asker: Caller, name: str) -> IndexEntry:
    try:
        return IndexEntry(name, "READY", "", str(service.models.find(name).card.version))
    except LinserveError as error:
        return IndexEntry(name, "UNAVAILABLE", asker.redacted(error).message)


PROTOCOL = WireProtocol(
    "Open Inference (KServe V2, MLServer, Triton)",
    [f"{rule}/infer" for rule in MODEL_RULES],
    Operation(
        "Predict from tensors. Binary tensors follow the JSON, whose length is then in the header "
        "Inference-Header-Content-Length.",
        {200: {JSON: InferReply, BINARY: Bytes}},
        HEAVY,
        {JSON: InferRequest},
        examples=examples.INFER,
    ),
    decode,
    encode,
    [
        Route(MODEL_RULES, model_metadata, about_a_model("A model's tensors.", ok(ModelMetadata))),
        Route(
            [f"{rule}/ready" for rule in MODEL_RULES],
            model_ready,
            about_a_model("Whether a model answers.", ok(ModelReady)),
        ),
        names_route("/v2/models"),
        Route(
            ["/v2/repository/index"],
            repository_index,
            Operation("Each model's live version.", ok(list[IndexEntry]), (503,)),
            "POST",
        ),
        Route(["/v2"], server_metadata, Operation("The server's name, version and extensions.", ok(ServerMetadata))),
        Route(["/v2/health/live"], server_live, Operation("Whether the server is running.", ok(Health))),
        readiness_route("/v2/health/ready"),
    ],
)
