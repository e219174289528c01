"""A prediction becomes an inference reply's tensors."""

from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Invalid, quoted, suggestion
from linserve.model.prediction import Prediction
from linserve.server.codecs.call import DecodedRequest, PredictResult
from linserve.server.codecs.replies import json_body, json_pieces
from linserve.server.codecs.tensors import DATATYPES, Tensor, TensorParameters, to_bytes
from linserve.server.http.replies import Answer
from linserve.server.openapi.operation import BINARY
from linserve.server.protocols.open_inference.messages import JSON_LENGTH, InferReply, ReplyForm, RequestedOutput

# KServe's runtimes give their one output this name, and the shape [N] where MLServer's is [N, 1].
KSERVE_OUTPUT = "output-0"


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
