"""The protocol's messages and methods, built into protobuf's descriptors on import.

Code from protoc would tie the package to one range of protobuf releases. Names, numbers and types are the protocol's,
with the fields that Triton adds to InferParameter, and the RepositoryIndex that it and MLServer have.
"""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto, FileDescriptorProto

PACKAGE = "inference"
SERVICE = f"{PACKAGE}.GRPCInferenceService"
# Each takes the message of its name and Request, and gives that of its name and Response.
METHODS = (
    "ServerLive",
    "ServerReady",
    "ModelReady",
    "ServerMetadata",
    "ModelMetadata",
    "ModelInfer",
    "RepositoryIndex",
)

# Stands for map<string, InferParameter>.
PARAMETERS = "parameters"
_MODEL = {"name": "string", "version": "string"}
_TENSOR_HEADER = {"name": "string", "datatype": "string", "shape": "repeated int64"}
_TENSOR = _TENSOR_HEADER | {"parameters": PARAMETERS, "contents": "InferTensorContents"}
_INFERENCE = {"model_name": "string", "model_version": "string", "id": "string", "parameters": PARAMETERS}

# Each message's fields and their types. Fields are numbered from 1 in this order, so it must not change.
MESSAGES: dict[str, dict[str, str]] = {
    "ServerLiveRequest": {},
    "ServerLiveResponse": {"live": "bool"},
    "ServerReadyRequest": {},
    "ServerReadyResponse": {"ready": "bool"},
    "ModelReadyRequest": _MODEL,
    "ModelReadyResponse": {"ready": "bool"},
    "ServerMetadataRequest": {},
    "ServerMetadataResponse": {"name": "string", "version": "string", "extensions": "repeated string"},
    "ModelMetadataRequest": _MODEL,
    "ModelMetadataResponse": {
        "name": "string",
        "versions": "repeated string",
        "platform": "string",
        "inputs": "repeated ModelMetadataResponse.TensorMetadata",
        "outputs": "repeated ModelMetadataResponse.TensorMetadata",
    },
    "ModelMetadataResponse.TensorMetadata": _TENSOR_HEADER,
    "InferParameter": {f"{kind}_param": f"oneof {kind}" for kind in ("bool", "int64", "string", "double", "uint64")},
    "InferTensorContents": {
        "bool_contents": "repeated bool",
        "int_contents": "repeated int32",
        "int64_contents": "repeated int64",
        "uint_contents": "repeated uint32",
        "uint64_contents": "repeated uint64",
        "fp32_contents": "repeated float",
        "fp64_contents": "repeated double",
        "bytes_contents": "repeated bytes",
    },
    "ModelInferRequest": _INFERENCE
    | {
        "inputs": "repeated ModelInferRequest.InferInputTensor",
        "outputs": "repeated ModelInferRequest.InferRequestedOutputTensor",
        "raw_input_contents": "repeated bytes",
    },
    "ModelInferRequest.InferInputTensor": _TENSOR,
    "ModelInferRequest.InferRequestedOutputTensor": {"name": "string", "parameters": PARAMETERS},
    "ModelInferResponse": _INFERENCE
    | {"outputs": "repeated ModelInferResponse.InferOutputTensor", "raw_output_contents": "repeated bytes"},
    "ModelInferResponse.InferOutputTensor": _TENSOR,
    "RepositoryIndexRequest": {"repository_name": "string", "ready": "bool"},
    "RepositoryIndexResponse": {"models": "repeated RepositoryIndexResponse.ModelIndex"},
    "RepositoryIndexResponse.ModelIndex": _MODEL | {"state": "string", "reason": "string"},
}


def _file() -> FileDescriptorProto:
    file = FileDescriptorProto(name="linserve/inference.proto", package=PACKAGE, syntax="proto3")
    built: dict[str, DescriptorProto] = {}
    for name, fields in MESSAGES.items():
        outer, _, own = name.rpartition(".")
        message = built[name] = (built[outer].nested_type if outer else file.message_type).add(name=own)
        if PARAMETERS in fields:
            entry = message.nested_type.add(name="ParametersEntry", options={"map_entry": True})
            _add_fields(entry, {"key": "string", "value": "InferParameter"})
            fields = fields | {PARAMETERS: f"repeated {name}.ParametersEntry"}
        _add_fields(message, fields)
    service = file.service.add(name=SERVICE.rpartition(".")[2])
    for name in METHODS:
        service.method.add(name=name, input_type=f".{PACKAGE}.{name}Request", output_type=f".{PACKAGE}.{name}Response")
    return file


def _add_fields(message: DescriptorProto, fields: dict[str, str]) -> None:
    for number, (name, declared) in enumerate(fields.items(), 1):
        label, _, kind = declared.rpartition(" ")
        field = message.field.add(name=name, number=number)
        field.label = field.LABEL_REPEATED if label == "repeated" else field.LABEL_OPTIONAL
        if kind.islower():
            field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = field.TYPE_MESSAGE, f".{PACKAGE}.{kind}"
        if label == "oneof":
            field.oneof_index = 0
            if not message.oneof_decl:
                message.oneof_decl.add(name="parameter_choice")


# A pool of its own, so that these names cannot clash with a client's in the same process.
POOL = descriptor_pool.DescriptorPool()
POOL.Add(_file())


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"{PACKAGE}.{name}"))
