"""What other servers' clients ask before they predict: health, the list of models and each one's tensors."""

from typing import Any

from flask import Blueprint, Response

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.server.access import public, reads
from linserve.server.codecs.requests import reference
from linserve.server.codecs.tensors import DATATYPES
from linserve.server.context import current
from linserve.server.http.replies import json_reply
from linserve.version import __version__

blueprint = Blueprint("protocols", __name__)


@blueprint.get("/v2")
def server_metadata() -> Response:
    """Open Inference: the server's name, version and extensions."""
    return json_reply({"name": "linserve", "version": __version__, "extensions": ["binary_tensor_data"]})


@blueprint.get("/v2/health/live")
@public
def server_live() -> Response:
    """Open Inference: whether the server is running."""
    return json_reply({"live": True, "ready": current().ready()})


@blueprint.get("/v2/health/ready")
@blueprint.get("/ping")
@blueprint.get("/health")
@public
def server_ready() -> Response:
    """Open Inference and MLflow: the same answer as /readyz."""
    if reason := current().why_unready():
        return json_reply({"live": True, "ready": False, "error": reason, "code": "not_ready"}, 503)
    return json_reply({"live": True, "ready": True})


@blueprint.get("/version")
def server_version() -> Response:
    """MLflow: the server's version, as plain text."""
    return Response(__version__, content_type="text/plain")


@blueprint.get("/v2/models/<name>")
@blueprint.get("/v2/models/<name>/versions/<version>")
def model_metadata(**path: str) -> Response:
    """Open Inference: a model's input and output tensors."""
    model = current().models.find(reference(path))
    card = model.card
    inputs = [_tensor(column.name, "FP64" if column.type == "number" else "BYTES", -1) for column in card.inputs]
    described = {"name": card.name, "versions": [str(card.version)], "platform": "linserve"}
    return json_reply(described | {"inputs": inputs, "outputs": _outputs(model)})


@blueprint.get("/v2/models/<name>/ready")
@blueprint.get("/v2/models/<name>/versions/<version>/ready")
def model_ready(**path: str) -> Response:
    """Open Inference: whether a model can answer."""
    return json_reply({"name": current().models.find(reference(path)).card.name, "ready": True})


@blueprint.post("/v2/repository/index")
@reads
def repository_index() -> Response:
    """Open Inference: each model with its live version."""
    return json_reply([_index_entry(name) for name in current().models.names()])


@blueprint.get("/v1/models")
def model_names() -> Response:
    """KServe V1: the models' names."""
    return json_reply({"models": list(current().models.names())})


@blueprint.get("/v1/models/<name>")
@blueprint.get("/v1/models/<name>/versions/<version>")
@blueprint.get("/v1/models/<name>/labels/<alias>")
def model_status(**path: str) -> Response:
    """KServe V1 and TensorFlow Serving: whether a model can answer."""
    card = current().models.find(reference(path)).card
    status = {"version": str(card.version), "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    return json_reply({"name": card.name, "ready": True, "model_version_status": [status]})


def _tensor(name: str, datatype: str, *shape: int) -> dict[str, Any]:
    return {"name": name, "datatype": datatype, "shape": shape}


def _outputs(model: Model) -> list[dict[str, Any]]:
    classes = model.card.classes
    if classes is None:
        return [_tensor("predict", "FP64", -1, 1)]
    labels = _tensor("predict", DATATYPES[model.labels.dtype.kind], -1, 1)
    return [labels, _tensor("predict_proba", "FP64", -1, len(classes))]


def _index_entry(name: str) -> dict[str, str]:
    try:
        version = current().models.find(name).card.version
    except LinserveError as error:
        return {"name": name, "state": "UNAVAILABLE", "reason": error.message}
    return {"name": name, "version": str(version), "state": "READY", "reason": ""}
