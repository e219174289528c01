"""The Open Inference Protocol's requests and replies."""

from typing import Any, Literal, NamedTuple

import msgspec

from linserve.server.codecs.tensors import Tensor, TensorParameters

JSON_LENGTH = "inference-header-content-length"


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
