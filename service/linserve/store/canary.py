"""A canary: a version that answers a share of the requests for the live one. It is part of a model's state."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec import Meta

from linserve.errors import Conflict, listed
from linserve.model import Model
from linserve.options.declaration import Count, about
from linserve.store.promotion.compatibility import breakages


class Canary(msgspec.Struct, frozen=True):
    version: int
    share: float


class CanaryOptions(msgspec.Struct, frozen=True):
    version: Annotated[Count | None, about("The version to try.", default="required")] = None
    share: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        about("Its share of the live version's traffic. 0 ends the canary.", default="required"),
    ] = None
    from_version: Annotated[Count | None, about("The live version; any other is a conflict.")] = None


class CanaryStatus(msgspec.Struct):
    """Without a canary, `version` is null and `share` is 0."""

    model: str
    live: int | None
    version: int | None = None
    share: float = 0.0


def check_canary(model: Model, live: Model) -> None:
    """Refuse a version that cannot answer in the live one's place."""
    if broken := list(_breakages(model, live)):
        raise Conflict(
            f"Version {model.card.version} cannot share the traffic of version {live.card.version}, whose callers "
            f"would break: {', and '.join(broken[:3])}. Train it with like, or give it an alias of its own.",
            "incompatible_version",
        )


def _breakages(model: Model, live: Model) -> Iterator[str]:
    yield from breakages(model, live)
    names, before = ([column.name.casefold() for column in each.card.inputs] for each in (model, live))
    if names != before and sorted(names) == sorted(before):
        yield f"it takes its inputs in the order {listed(column.name for column in model.card.inputs)}"
    if live.parameters.has_intervals and not model.parameters.has_intervals:
        yield "it has no prediction intervals"
