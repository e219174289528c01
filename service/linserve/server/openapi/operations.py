"""What each route takes and gives. Its path, method and access rule come from the app itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from linserve.model import Card
from linserve.options import Options, Reading
from linserve.server import registry
from linserve.server.codecs.declaration import PredictOptions, PredictReply, PredictRequest
from linserve.server.http.replies import JSON
from linserve.server.openapi import examples, shapes
from linserve.server.openapi.examples import Example
from linserve.server.protocols.open_inference import InferReply, InferRequest

CSV, HTML, TEXT, BINARY, FORM = "text/csv", "text/html", "text/plain", "application/octet-stream", "multipart/form-data"

# A body's type for each media type.
Content = Mapping[str, Any]


class Operation(NamedTuple):
    """The first sentence of `text` is the summary. `refusals` are the statuses of errors other than access."""

    text: str
    replies: Mapping[int, Content]
    refusals: Sequence[int] = ()
    body: Content | None = None
    query: Sequence[type[Struct]] = ()
    examples: Sequence[Example] = ()


def ok(shape: Any) -> dict[int, Content]:
    return {200: {JSON: shape}}


LOOK_UP = (404, 422, 503)
WITH_BODY = (400, 413, *LOOK_UP)
CHANGE = (409, *WITH_BODY)
# A large body waits for a side process, and is turned away when too many do.
HEAVY = (429, *WITH_BODY)
FILE = {CSV: str, BINARY: shapes.Upload, FORM: shapes.Form}


def about_a_model(text: str, replies: Mapping[int, Content]) -> Operation:
    return Operation(text, replies, LOOK_UP, examples=examples.READ)


def each(operation: Operation, method: str, rule: str, *parts: str) -> dict[str, Operation]:
    """One operation under several routes: `rule` with each of `parts` in its braces."""
    return {f"{method} {rule.format(part)}": operation for part in parts}


VERSIONED = ("<name>", "<name>/versions/<version>")
LABELLED = (*VERSIONED, "<name>/labels/<alias>")
READY = Operation("Whether the store has been read and the required models are loaded.", ok(shapes.Health), (503,))

# Section, then "METHOD rule", in the order that the page shows them.
SECTIONS: dict[str, dict[str, Operation]] = {
    "Predict": {
        "POST /predict": Operation(
            "Predict. An option may stand in the body or in the query. The options for reading apply to CSV.",
            {200: {JSON: PredictReply, CSV: str}},
            HEAVY,
            {JSON: PredictRequest, CSV: str},
            (PredictOptions, Reading),
            examples.PREDICT,
        ),
    },
    "Train": {
        "POST /train": Operation(
            "Train a model and store it. The reply is its card; or a job, once training has taken train_wait seconds "
            "or when the request has the header `Prefer: respond-async`. Options for a file go in the query.",
            {201: {JSON: Card}, 202: {JSON: shapes.Job}},
            (409, *HEAVY),
            {JSON: shapes.TrainRequest, **FILE},
            (Options,),
            examples.TRAIN,
        ),
        "POST /evaluate": Operation(
            "Measure a model on labelled data.",
            ok(shapes.Evaluation),
            HEAVY,
            {JSON: shapes.EvaluateRequest, **FILE},
            (shapes.EvaluateOptions,),
            examples.EVALUATE,
        ),
        "GET /jobs/<job_id>": Operation("Follow a training job.", ok(shapes.Job), (404, 503)),
        "DELETE /jobs/<job_id>": Operation(
            "Cancel a training job. 202 means that the replica which runs it has yet to act.",
            ok(shapes.Job) | {202: {JSON: shapes.Job}},
            (404, 409, 429, 503),
        ),
    },
    "Models": {
        "GET /models": Operation("List the models.", ok(shapes.Models), (503,)),
        "GET /models/<ref>": about_a_model("Show a model's card.", ok(Card)),
        "GET /models/<name>/versions": about_a_model("List a model's versions.", ok(shapes.Versions)),
        "GET /models/<ref>/report": about_a_model("Show a model's report, with plots.", {200: {HTML: str}}),
        "GET /models/<ref>/drift": about_a_model("Compare recent inputs with the training rows.", ok(shapes.Drift)),
        "PUT /models/<name>/aliases/<alias>": Operation(
            "Point an alias to a version. The alias live is what a bare name means.",
            ok(Card),
            CHANGE,
            {JSON: registry.Promotion},
            examples=examples.PROMOTE,
        ),
        "POST /models/<name>/rollback": Operation(
            "Make live the version that was live before. from_version makes a retry safe.",
            ok(Card),
            CHANGE,
            {JSON: registry.Rollback | None},
            examples=examples.ROLL_BACK,
        ),
        "DELETE /models/<ref>": Operation(
            "Delete a version, an alias or a whole model. A version stays while an alias points to it.",
            ok(shapes.Deleted),
            CHANGE,
            query=(registry.Deletion,),
            examples=examples.DELETE,
        ),
    },
    "Server": {
        "GET /": Operation("The web console, or a sign of life.", {200: {JSON: shapes.Status, HTML: str}}),
        "GET /healthz": Operation("Whether the server is running.", ok(shapes.Status)),
        "GET /readyz": READY._replace(replies=ok(shapes.Status)),
        "GET /metrics": Operation("Metrics for Prometheus.", {200: {TEXT: str}}),
        "GET /docs": Operation("Browse this API.", {200: {HTML: str}, 401: {JSON: shapes.Error, HTML: str}}),
        "GET /openapi.json": Operation("This API's schema.", ok(dict[str, Any])),
    },
    "Open Inference (KServe V2, MLServer, Triton)": {
        **each(
            Operation(
                "Predict from tensors. Binary tensors follow the JSON, whose length is then in the header "
                "Inference-Header-Content-Length.",
                {200: {JSON: InferReply, BINARY: shapes.Upload}},
                HEAVY,
                {JSON: InferRequest},
                examples=examples.INFER,
            ),
            "POST",
            "/v2/models/{}/infer",
            *VERSIONED,
        ),
        **each(about_a_model("A model's tensors.", ok(shapes.ModelMetadata)), "GET", "/v2/models/{}", *VERSIONED),
        **each(
            about_a_model("Whether a model answers.", ok(shapes.ModelReady)), "GET", "/v2/models/{}/ready", *VERSIONED
        ),
        "POST /v2/repository/index": Operation("Each model's live version.", ok(list[shapes.IndexEntry]), (503,)),
        "GET /v2": Operation("The server's name, version and extensions.", ok(shapes.ServerMetadata)),
        "GET /v2/health/live": Operation("Whether the server is running.", ok(shapes.Health)),
        "GET /v2/health/ready": READY,
    },
    "KServe V1 and TensorFlow Serving": {
        **each(
            Operation(
                "Predict from instances or inputs. The reply to inputs repeats the predictions as outputs.",
                ok(PredictReply),
                HEAVY,
                {JSON: shapes.TensorFlowRequest},
                examples=examples.TENSORFLOW,
            ),
            "POST",
            "/v1/models/{}:predict",
            *LABELLED,
        ),
        **each(about_a_model("Whether a model answers.", ok(shapes.ModelStatus)), "GET", "/v1/models/{}", *LABELLED),
        "GET /v1/models": Operation("The models' names.", ok(shapes.ModelNames), (503,)),
    },
    "MLflow": {
        "POST /invocations": Operation(
            "Predict from a frame. An error also has MLflow's error_code and message.",
            ok(PredictReply),
            HEAVY,
            {JSON: shapes.MLflowRequest, CSV: str},
            (PredictOptions,),
            examples.MLFLOW,
        ),
        **each(READY, "GET", "/{}", "ping", "health"),
        "GET /version": Operation("The server's version.", {200: {TEXT: str}}),
    },
}
