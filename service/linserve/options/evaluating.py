"""The options of `evaluate`."""

from typing import Annotated

from msgspec import Meta

from linserve.options.declaration import Reading, about


class EvaluateOptions(Reading, frozen=True, kw_only=True):
    """How to read a labelled table, and how to judge a classifier on it."""

    positive: Annotated[
        str | None, about("The class that precision, recall and threshold refer to.", default="the model's")
    ] = None
    threshold: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        about("With two classes, measure at this threshold, as a prediction would apply it.", default="the model's"),
    ] = None
