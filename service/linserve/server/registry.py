"""The registry over HTTP: models, versions, aliases, canaries and drift."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
from flask import Blueprint, Response

from linserve.errors import Invalid
from linserve.options.declaration import Count, about
from linserve.server import access, logs
from linserve.server.context import current
from linserve.server.http.bodies import read_fields
from linserve.server.http.replies import json_reply, request_id
from linserve.server.monitoring.drift import MIN_ROWS, PREDICTION
from linserve.store import parse_reference
from linserve.store.canary import CanaryOptions
from linserve.store.listing import Listed

blueprint = Blueprint("registry", __name__)


class Promotion(msgspec.Struct):
    version: Annotated[Count | None, about("The version that the alias is to point to.", default="required")] = None
    from_version: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=10**9)] | None,
        about("The version that it points to now, or 0 for none; anything else is a conflict."),
    ] = None


class Rollback(msgspec.Struct):
    from_version: Annotated[Count | None, about("The version to leave; any other live one is a conflict.")] = None
    to_version: Annotated[Count | None, about("The version to return to; any other is a conflict.")] = None


class Deletion(msgspec.Struct):
    force: Annotated[bool, about("Confirms that a whole model is to be deleted.")] = False


class ModelList(msgspec.Struct):
    models: list[Listed]


class VersionList(msgspec.Struct):
    versions: list[Listed]


class Deleted(msgspec.Struct):
    name: str
    deleted: list[int]


class DriftReport(msgspec.Struct):
    """Population stability indexes of recent rows against the training rows; null under `min_rows` rows.

    `refused` counts the `requests` that failed on each input's value, and raises that input's index. Later values of
    the `time_inputs` are ignored.
    """

    model: str
    version: int
    window_seconds: float
    rows: int
    min_rows: int
    inputs: dict[str, float | None]
    prediction: float | None
    requests: int
    refused: dict[str, int]
    time_inputs: list[str]


@blueprint.get("/models")
@access.checks_models
def list_models() -> Response:
    return json_reply(ModelList([line for line in current().store.models() if access.caller().covers(line.name)]))


@blueprint.get("/models/<ref>")
def show_model(ref: str) -> Response:
    return json_reply(current().store.card(ref))


@blueprint.get("/models/<name>/versions")
def list_versions(name: str) -> Response:
    return json_reply(VersionList(current().store.versions(name)))


@blueprint.get("/models/<ref>/drift")
def show_drift(ref: str) -> Response:
    service = current()
    loaded = service.models.loaded(ref, may_block=True)
    drift, names = service.drift.measure(loaded), [column.name for column in loaded.model.card.inputs]
    return json_reply(
        DriftReport(
            model=drift.identity.name,
            version=drift.identity.version,
            window_seconds=service.settings.drift_window,
            rows=drift.rows,
            min_rows=MIN_ROWS,
            inputs={name: drift.indexes.get(name) for name in names},
            prediction=drift.indexes.get(PREDICTION),
            requests=drift.requests,
            refused={name: drift.refused.get(name, 0) for name in names},
            time_inputs=list(drift.time_inputs),
        )
    )


@blueprint.put("/models/<name>/aliases/<alias>")
def move_alias(name: str, alias: str) -> Response:
    promotion = read_fields(Promotion)
    if promotion.version is None:
        raise Invalid('Say which version the alias is to point to, as in {"version": 2}.', "missing_option")
    with changing(name, "alias_moved") as logged:
        card = current().store.promote(name, promotion.version, alias, from_version=promotion.from_version)
        logged.update(alias=alias, version=card.version)
    return json_reply(card)


@blueprint.post("/models/<name>/rollback")
def roll_back(name: str) -> Response:
    rollback = read_fields(Rollback)
    with changing(name, "rolled_back") as logged:
        card = current().store.rollback(name, rollback.from_version, to_version=rollback.to_version)
        logged.update(version=card.version)
    return json_reply(card)


@blueprint.get("/models/<name>/canary")
def show_canary(name: str) -> Response:
    return json_reply(current().store.canary(name))


@blueprint.put("/models/<name>/canary")
def start_canary(name: str) -> Response:
    options = msgspec.structs.asdict(read_fields(CanaryOptions))
    with changing(name, "canary_changed") as logged:
        status = current().store.start_canary(name, **options)
        logged.update(version=status.version, share=status.share)
    return json_reply(status)


@blueprint.delete("/models/<name>/canary")
def stop_canary(name: str) -> Response:
    with changing(name, "canary_ended"):
        return json_reply(current().store.stop_canary(name))


@blueprint.delete("/models/<ref>")
def delete(ref: str) -> Response:
    reference, force = parse_reference(ref), read_fields(Deletion).force
    with changing(reference.name, "deleted") as logged:
        versions = current().store.delete(reference, force)
        logged.update(alias=reference.alias, versions=versions)
    return json_reply(Deleted(reference.name, versions))


@contextmanager
def changing(name: str, event: str) -> Iterator[dict[str, Any]]:
    """Announce the change, and log it with the fields that the caller adds.

    A failed change is left to the polls: announcing it would make predictions wait for a store that is down.
    """
    fields: dict[str, Any] = {}
    yield fields
    current().changes.announce(name)
    logs.event(event, model=name, **fields, token=access.caller().token, request_id=request_id())
