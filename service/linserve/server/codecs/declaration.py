"""The prediction request and its reply, declared once for validation and for the OpenAPI schema."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from linserve.model.card import Label
from linserve.model.prediction import PredictOptions
from linserve.model.reading.values import Unknown
from linserve.model.scoring.reasons import Reason
from linserve.options.declaration import about
from linserve.terms.notes import Note

Value = float | str | bool | None
Row = dict[str, Value]
Rows = list[Row | list[Value] | Value]
# With more than two classes, a figure of an explanation has an entry per class.
Effect = float | list[float]
Ids = Annotated[list[str | float] | None, about("A text or a number for each row, by which its outcome will be sent.")]


class RequestOptions(PredictOptions, frozen=True, kw_only=True):
    """Each may stand in the JSON body or in the query string."""

    model: Annotated[
        str | None, about("A model: houses, houses@3 or houses@staging.", default="the default or only model")
    ] = None
    unknown: Annotated[Unknown, about("Refuse an unseen category, or score it at the average effect.")] = "error"


class PredictRequest(RequestOptions, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Rows to predict, and what to add to the answer."""

    instances: Annotated[
        Annotated[list[dict[str, Any] | list[Value] | Value], Meta(min_length=1)],
        about("Rows: objects bound by name, arrays in the order of the inputs, or a single input's bare values."),
    ]
    ids: Ids = None


class PredictReply(msgspec.Struct, omit_defaults=True, gc=False):
    """Each list but `classes` and `warnings` has an entry per row, in the request's order."""

    model: Annotated[str, about("The name of the model that answered.")]
    version: Annotated[int | None, about("Its version: the live one if `versions` is given.")]
    predictions: Annotated[list[Label], about("Numbers, or a classifier's labels.")]
    classes: Annotated[list[Label] | None, about("A classifier's labels, sorted.")] = None
    probabilities: Annotated[list[list[float]] | None, about("The probability of each of the classes.")] = None
    intervals: Annotated[list[tuple[float, float]] | None, about("The prediction interval: low, high.")] = None
    baseline: Annotated[Effect | None, about("The mean score of the training rows.")] = None
    contributions: Annotated[
        list[dict[str, Effect]] | None, about("Each input's effect; with the baseline they sum to the score.")
    ] = None
    reasons: Annotated[list[list[Reason]] | None, about("The inputs that move the score most, largest first.")] = None
    warnings: Annotated[list[Note] | None, about("The unseen categories that were scored at the average.")] = None
    ids: Annotated[list[str] | None, about("The rows' ids, if the model is recorded and the request had no `ids`.")] = (
        None
    )
    versions: Annotated[list[int] | None, about("Each row's version, if a canary answered only some of them.")] = None
    baselines: Annotated[list[Effect] | None, about("With `versions`: each row's baseline.")] = None
