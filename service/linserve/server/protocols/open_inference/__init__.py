"""The Open Inference Protocol, which KServe V2, MLServer and Triton speak: `/infer`, metadata and health."""

from flask import Response

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.server.access import caller, checks_models, public, reads
from linserve.server.codecs.tensors import DATATYPES
from linserve.server.context import Service, current
from linserve.server.http.replies import JSON, json_reply
from linserve.server.openapi import examples
from linserve.server.openapi.operation import BINARY, HEAVY, Bytes, Operation, about_a_model, ok
from linserve.server.protocols.open_inference.decoding import decode
from linserve.server.protocols.open_inference.encoding import encode
from linserve.server.protocols.open_inference.messages import (
    IndexEntry,
    InferReply,
    InferRequest,
    ModelMetadata,
    ServerMetadata,
    TensorMetadata,
)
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
from linserve.version import __version__

MODEL_RULES = ["/v2/models/<name>", "/v2/models/<name>/versions/<version>"]
SERVER = ServerMetadata("linserve", __version__, ["binary_tensor_data"])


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
