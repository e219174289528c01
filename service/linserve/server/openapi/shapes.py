"""Bodies that the routes take apart or put together piece by piece, declared here only to describe them.

They build on the declarations that validate requests, and tests hold real replies to them.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from linserve.model import Card
from linserve.options import Options, Reading
from linserve.options.declaration import about
from linserve.server.codecs.declaration import PredictOptions, Value
from linserve.server.jobs import records
from linserve.store.listing import Listed
from linserve.terms.notes import Note

Row = dict[str, Value]
Rows = list[Row | list[Value] | Value]
Table = Annotated[list[Row] | dict[str, list[Value]] | None, about("Row objects, or an object of columns.")]
Inputs = Annotated[list[list[Value]] | None, about("In place of data: rows of the inputs x1, x2 and so on.")]
Targets = Annotated[list[Value] | None, about("With X: the target of each row.")]
Upload = Annotated[str, Meta(extra_json_schema={"format": "binary"})]
Reference = Annotated[str | None, about("A model, such as houses or houses@3.", default="the default or only model")]


class Error(Struct):
    """`code` is stable, for programs. `row` counts from 0 in a request, and `line` from 1 in a file."""

    error: str
    code: str
    row: int | None = None
    line: int | None = None
    column: str | None = None


class TrainRequest(Options, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table, as `data` or as `X` and `y`, and the training options."""

    data: Table = None
    X: Inputs = None
    y: Targets = None
    test_data: Table = None


class EvaluateOptions(Reading, frozen=True, kw_only=True):
    model: Reference = None


class EvaluateRequest(EvaluateOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A labelled table, as `data` or as `X` and `y`."""

    data: Table = None
    X: Inputs = None
    y: Targets = None


class Form(Struct):
    """The table as a file. Any option may be a further field."""

    data: Upload


class Evaluation(Struct):
    """`rows` counts those that were measured."""

    model: str
    version: int
    rows: int
    metrics: dict[str, Any]
    notes: list[Note]


class Job(records.Job, frozen=True):
    """It ends with `model` or with `error`."""

    model: Card | None = None  # type: ignore[assignment]
    error: Error | None = None  # type: ignore[assignment]


class Models(Struct):
    models: list[Listed]


class Versions(Struct):
    versions: list[Listed]


class Deleted(Struct):
    name: str
    deleted: list[int]


class Drift(Struct):
    """Population stability indexes of recent rows against the training rows; null under `min_rows` rows."""

    model: str
    version: int
    window_seconds: float
    rows: int
    min_rows: int
    inputs: dict[str, float | None]
    prediction: float | None


class Status(Struct):
    status: Literal["alive", "ready"]


class Health(Struct):
    live: bool
    ready: bool


class ServerMetadata(Struct):
    name: str
    version: str
    extensions: list[str]


class TensorMetadata(Struct):
    name: str
    datatype: str
    shape: list[int]


class ModelMetadata(Struct):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ModelReady(Struct):
    name: str
    ready: bool


class IndexEntry(Struct):
    name: str
    state: Literal["READY", "UNAVAILABLE"]
    reason: str
    version: str | None = None


class ModelNames(Struct):
    models: list[str]


class VersionStatus(Struct):
    version: str
    state: str
    status: dict[str, str]


class ModelStatus(ModelReady):
    model_version_status: list[VersionStatus]


class InstancesRequest(Struct):
    instances: Rows | None = None
    inputs: Rows | dict[str, list[Value]] | None = None


class TensorFlowRequest(InstancesRequest):
    """Exactly one of `instances` (rows) and `inputs` (rows, or an object of columns)."""

    parameters: PredictOptions | None = None
    signature_name: str | None = None


class SplitFrame(Struct):
    data: list[list[Value]]
    columns: list[str] | None = None


class MLflowRequest(InstancesRequest):
    """Exactly one of `dataframe_split`, `dataframe_records`, `instances` and `inputs`."""

    dataframe_split: SplitFrame | None = None
    dataframe_records: list[Row] | None = None
    params: PredictOptions | None = None
