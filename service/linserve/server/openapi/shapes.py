"""Bodies that the routes take apart or put together piece by piece, declared here only to describe them.

They build on the declarations that validate requests, and tests hold real replies to them.
"""

from typing import Annotated

from msgspec import Struct

from linserve.model import Card
from linserve.model.evaluation import EvaluationResult
from linserve.options import Options, evaluating
from linserve.options.declaration import about
from linserve.server.codecs.declaration import Row, Value
from linserve.server.feedback.comparing import CompareQuery
from linserve.server.jobs import records
from linserve.server.openapi.operation import Bytes

Table = Annotated[list[Row] | dict[str, list[Value]] | None, about("Row objects, or an object of columns.")]
Inputs = Annotated[list[list[Value]] | None, about("In place of data: rows of the inputs x1, x2 and so on.")]
Targets = Annotated[list[Value] | None, about("With X: the target of each row.")]
Reference = Annotated[str | None, about("A model, such as houses or houses@3.", default="the default or only model")]


class Error(Struct):
    """`code` is stable, for programs. `row` counts from 0 in a request, and `line` from 1 in a file."""

    error: str
    code: str
    row: int | None = None
    line: int | None = None
    column: str | None = None
    option: str | None = None


class TrainRequest(Options, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table, as `data` or as `X` and `y`, and the training options."""

    data: Table = None
    X: Inputs = None
    y: Targets = None
    test_data: Table = None


class EvaluateQuery(evaluating.EvaluateOptions, frozen=True, kw_only=True):
    model: Reference = None


class EvaluateRequest(EvaluateQuery, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A labelled table, as `data` or as `X` and `y`."""

    data: Table = None
    X: Inputs = None
    y: Targets = None


class CompareRequest(CompareQuery, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Two versions and a labelled table, as `data` or as `X` and `y`. Without one, labelled traffic is replayed."""

    data: Table = None
    X: Inputs = None
    y: Targets = None


class Form(Struct):
    """The table as a file. Any option may be a further field."""

    data: Bytes


class Evaluation(EvaluationResult, frozen=True):
    """`rows` counts those that were measured. `intervals` and `baseline` are as on a card, and `test` is the card's."""

    version: int


class Job(records.JobRecord, frozen=True):
    """It ends with `model` or with `error`."""

    model: Card | None = None  # type: ignore[assignment]
    error: Error | None = None  # type: ignore[assignment]
