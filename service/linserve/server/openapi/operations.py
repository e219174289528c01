"""What each route outside the wire protocols takes and gives. Its access rule comes from the app itself."""

from typing import Any

from linserve.feedback.options import Erased, Receipt, RecordingStatus
from linserve.feedback.report import Performance
from linserve.interop.export import ExportOptions
from linserve.model import Card
from linserve.model.comparison import Comparison
from linserve.options import Options
from linserve.server import registry
from linserve.server.feedback import routes as feedback
from linserve.server.feedback.comparing import CompareQuery
from linserve.server.feedback.submission import FeedbackQuery, FeedbackRequest
from linserve.server.http.replies import JSON
from linserve.server.jobs.routes import JobList, JobListing
from linserve.server.openapi import examples, shapes
from linserve.server.openapi.operation import (
    BINARY,
    CHANGE,
    CSV,
    FORM,
    HEAVY,
    HTML,
    TEXT,
    Bytes,
    Operation,
    about_a_model,
    ok,
)
from linserve.server.probes import Status
from linserve.server.protocols import PROTOCOLS
from linserve.store.canary import CanaryOptions, CanaryStatus
from linserve.store.recording import RecordingOptions

FILE = {CSV: str, BINARY: Bytes, FORM: shapes.Form}

# Section, then "METHOD rule", in the order that the page shows them.
OWN_SECTIONS: dict[str, dict[str, Operation]] = {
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
            (shapes.EvaluateQuery,),
            examples.EVALUATE,
        ),
        "GET /jobs": Operation("List the training jobs.", ok(JobList), (422, 503), query=(JobListing,)),
        "GET /jobs/<job_id>": Operation("Follow a training job.", ok(shapes.Job), (404, 503)),
        "DELETE /jobs/<job_id>": Operation(
            "Cancel a training job. 202 means that the replica which runs it has yet to act.",
            ok(shapes.Job) | {202: {JSON: shapes.Job}},
            (404, 409, 429, 503),
        ),
    },
    "Feedback": {
        "PUT /models/<name>/recording": Operation(
            "Record a model's predictions. Each row's id, time, version, inputs and answer go to the store.",
            ok(RecordingStatus),
            CHANGE,
            {JSON: RecordingOptions | None},
            examples=examples.RECORD,
        ),
        "GET /models/<name>/recording": about_a_model("Show whether a model is recorded.", ok(RecordingStatus)),
        "DELETE /models/<name>/recording": Operation(
            "Stop recording. The records stay until they expire.",
            ok(RecordingStatus),
            CHANGE,
            examples=examples.ON_DEMO,
        ),
        "POST /feedback": Operation(
            "Send outcomes by id, or whole labelled rows. They are in the store once the reply comes, and a later "
            "outcome for an id replaces the earlier one. Options for a file go in the query.",
            ok(Receipt),
            HEAVY,
            {JSON: FeedbackRequest, **FILE},
            (FeedbackQuery,),
            examples.FEEDBACK,
        ),
        "GET /models/<name>/performance": Operation(
            "Show the live error by version and by day, beside what each card promised.",
            ok(Performance),
            HEAVY,
            examples=examples.READ,
        ),
        "GET /models/<name>/records": Operation(
            "Show the newest records with their outcomes. Only an admin may.",
            ok(feedback.RecordList),
            HEAVY,
            query=(feedback.RecordQuery,),
            examples=examples.READ,
        ),
        "DELETE /models/<name>/records": Operation(
            "Erase every record and outcome of one id.",
            ok(Erased),
            HEAVY,
            query=(feedback.Erasure,),
            examples=examples.ERASE,
        ),
    },
    "Challengers": {
        "POST /compare": Operation(
            "Compare two versions on the same rows. They are those of a labelled table or, without one, the labelled "
            "traffic. Rows that either was trained on are left out. Only an admin may.",
            ok(Comparison),
            HEAVY,
            {JSON: shapes.CompareRequest, **FILE},
            (CompareQuery,),
            examples.COMPARE,
        ),
        "PUT /models/<name>/canary": Operation(
            "Give a version a share of the live traffic. A promotion or a rollback ends it.",
            ok(CanaryStatus),
            CHANGE,
            {JSON: CanaryOptions},
            examples=examples.CANARY,
        ),
        "GET /models/<name>/canary": about_a_model("Show a model's canary.", ok(CanaryStatus)),
        "DELETE /models/<name>/canary": Operation("End a canary.", ok(CanaryStatus), CHANGE, examples=examples.ON_DEMO),
    },
    "Models": {
        "GET /models": Operation("List the models.", ok(registry.ModelList), (503,)),
        "GET /models/<ref>": about_a_model("Show a model's card.", ok(Card)),
        "GET /models/<name>/versions": about_a_model("List a model's versions.", ok(registry.VersionList)),
        "GET /models/<ref>/report": about_a_model("Show a model's report, with plots.", {200: {HTML: str}}),
        "GET /models/<ref>/export": Operation(
            "Download a model as SQL or ONNX.",
            {200: {"application/sql": str, BINARY: Bytes}},
            HEAVY,
            query=(ExportOptions,),
            examples=examples.READ,
        ),
        "GET /models/<ref>/drift": about_a_model("Compare recent rows with training.", ok(registry.DriftReport)),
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
            ok(registry.Deleted),
            CHANGE,
            query=(registry.Deletion,),
            examples=examples.DELETE,
        ),
    },
    "Server": {
        "GET /": Operation("The web console, or a sign of life.", {200: {JSON: Status, HTML: str}}),
        "GET /healthz": Operation("Whether the server is running.", ok(Status)),
        "GET /readyz": Operation(
            "Whether the store has been read and the required models are loaded.", ok(Status), (503,)
        ),
        "GET /metrics": Operation("Metrics for Prometheus.", {200: {TEXT: str}}),
        "GET /docs": Operation("Browse this API.", {200: {HTML: str}, 401: {JSON: shapes.Error, HTML: str}}),
        "GET /openapi.json": Operation("This API's schema.", ok(dict[str, Any])),
    },
}
_native, *_others = ((protocol.title, protocol.operations()) for protocol in PROTOCOLS)
SECTIONS = dict([_native, *OWN_SECTIONS.items(), *_others])
