"""ModelInfer's messages, to and from the requests and replies of `protocols/open_inference`."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from linserve.errors import Invalid, Malformed, quoted
from linserve.server.codecs.call import Call, DecodedRequest, PredictResult
from linserve.server.codecs.tensors import DTYPES, Tensor, TensorParameters, check_header
from linserve.server.grpc.messages import message_class
from linserve.server.protocols.open_inference.decoding import decode_request
from linserve.server.protocols.open_inference.encoding import infer_reply
from linserve.server.protocols.open_inference.messages import InferRequest, RequestedOutput

# The field of InferTensorContents for each datatype. FP16 has none, and travels only as raw contents.
CONTENTS = {
    "BOOL": "bool_contents",
    **dict.fromkeys(("INT8", "INT16", "INT32"), "int_contents"),
    "INT64": "int64_contents",
    **dict.fromkeys(("UINT8", "UINT16", "UINT32"), "uint_contents"),
    "UINT64": "uint64_contents",
    "FP32": "fp32_contents",
    "FP64": "fp64_contents",
    "BYTES": "bytes_contents",
}

ModelInferRequest, ModelInferResponse = message_class("ModelInferRequest"), message_class("ModelInferResponse")


def parse(kind: Any, content: bytes) -> Any:
    """`content` as a message of this class."""
    try:
        return kind.FromString(content)
    except DecodeError:
        raise Malformed(f"The message is not a {kind.__name__}.", "invalid_request") from None


def model_path(name: str, version: str) -> dict[str, str]:
    """The variables of the HTTP route that names the same model."""
    if not name:
        raise Malformed("The request names no model. Give its name.", "model_required")
    return {"name": name, "version": version} if version else {"name": name}


def decode(call: Call) -> DecodedRequest:
    """Outputs are raw if the inputs are, as on MLServer and KServe."""
    message = parse(ModelInferRequest, call.body)
    call.path = model_path(message.model_name, message.model_version)
    # Slices, because iterating over a repeated field ends in an exception, which is slow.
    inputs, raw = message.inputs[:], message.raw_input_contents[:]
    if len(inputs) > 1 or not raw:
        call.before_parsing(len(call.body))
    if raw and (len(raw) != len(inputs) or any(each.contents.ListFields() for each in inputs)):
        problem = f"There are {len(raw)} raw_input_contents for {len(inputs)} inputs."
        raise Malformed(f"{problem} Give one for each, and then no input may have contents.", "invalid_request")
    tensors = [_tensor(each, len(raw[at]) if raw else None) for at, each in enumerate(inputs)]
    parameters = {name: _value(message.parameters[name]) for name in message.parameters}
    parameters["binary_data_output"] = bool(raw)
    outputs = [RequestedOutput(each.name) for each in message.outputs[:]]
    request = InferRequest(tensors, message.id or None, parameters, outputs)
    return decode_request(call, request, memoryview(b"".join(raw)))


def encode(request: DecodedRequest, result: PredictResult) -> bytes:
    reply, raw = infer_reply(request, result)
    message = ModelInferResponse(
        model_name=reply.model_name, model_version=reply.model_version, id=reply.id, raw_output_contents=raw
    )
    for name, text in (reply.parameters or {}).items():
        message.parameters[name].string_param = text
    for tensor in reply.outputs:
        output = message.outputs.add(name=tensor.name, datatype=tensor.datatype, shape=tensor.shape)
        output.parameters["content_type"].string_param = "np"
        if not raw:
            values = tensor.data.tolist()
            if tensor.datatype == "BYTES":
                values = [str(label).encode() for label in values]
            getattr(output.contents, CONTENTS[tensor.datatype]).extend(values)
    content: bytes = message.SerializeToString()
    return content


def _value(parameter: Any) -> Any:
    choice = parameter.WhichOneof("parameter_choice")
    return choice and getattr(parameter, choice)


def _tensor(sent: Any, raw_size: int | None) -> Tensor:
    tensor = Tensor(sent.name, sent.shape[:], sent.datatype)
    if raw_size is None:
        tensor.data = _typed_values(tensor, sent.contents)
    else:
        tensor.parameters = TensorParameters(binary_data_size=raw_size)
    return tensor


def _typed_values(tensor: Tensor, contents: Any) -> Any:
    field = CONTENTS.get(tensor.datatype)
    if field is None or [each.name for each, _ in contents.ListFields()] not in ([field], []):
        check_header(tensor)
        message = f"Tensor {quoted(tensor.name)} is {tensor.datatype}, so its values go in "
        raise Invalid(f"{message}{field or 'raw_input_contents'}.", "invalid_tensor")
    values = getattr(contents, field)
    if tensor.datatype == "BYTES":
        try:
            return [value.decode() for value in values]
        except UnicodeDecodeError:
            raise Malformed(f"Tensor {quoted(tensor.name)} must hold UTF-8 texts.", "invalid_request") from None
    dtype = DTYPES[tensor.datatype]
    # Narrow integers travel in 32 bits, so a value may not fit its own datatype.
    return np.array(values, f"{dtype.kind}8" if dtype.kind in "iu" else dtype)
