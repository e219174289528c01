"""What a wire protocol consists of, and the parts that several share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from flask import Response
from msgspec import Struct

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.server.access import caller, checks_models, public
from linserve.server.codecs.call import Call, DecodedRequest, PredictResult
from linserve.server.codecs.paths import model_in_path
from linserve.server.codecs.replies import json_body, reply_of
from linserve.server.context import current
from linserve.server.http.replies import Answer, json_reply
from linserve.server.openapi.operation import Operation, ok


class Route(NamedTuple):
    """A Flask view under one or more Werkzeug `rules`, with its OpenAPI description."""

    rules: Sequence[str]
    view: Callable[..., Response]
    operation: Operation
    method: str = "GET"


@dataclass(frozen=True)
class WireProtocol:
    """A way to ask for predictions over HTTP. `title` heads its section of the OpenAPI document.

    A POST to one of its `rules`, which `operation` describes, goes through `decode`, `Predictions.predict` and
    `encode`. A rule may name the model by the variables `name`, and `version` or `alias`. `routes` are whatever
    else its clients call, and `error_body` is the JSON that they expect for an error.
    """

    title: str
    rules: Sequence[str]
    operation: Operation
    decode: Callable[[Call], DecodedRequest]
    encode: Callable[[DecodedRequest, PredictResult], Answer]
    routes: Sequence[Route] = ()
    error_body: Callable[[LinserveError], dict[str, Any]] = LinserveError.to_dict

    def operations(self) -> dict[str, Operation]:
        """The description of each of its routes, by "METHOD rule"."""
        others = {f"{route.method} {rule}": route.operation for route in self.routes for rule in route.rules}
        return {f"POST {rule}": self.operation for rule in self.rules} | others


class Health(Struct):
    live: bool
    ready: bool


class ModelReady(Struct):
    name: str
    ready: bool


class ModelNames(Struct):
    models: list[str]


def encode_json(_: DecodedRequest, result: PredictResult) -> Answer:
    """The JSON reply of /predict."""
    return Answer(200, json_body(reply_of(result.model, result.prediction, result.warnings, result.ids), result))


def model_at(path: dict[str, str]) -> Model:
    """The model that a route's variables name."""
    return current().predictions.choose(*model_in_path(**path), scope=caller().scope).model


def readiness_route(*rules: str) -> Route:
    return Route(rules, _readiness, Operation("The same answer as /readyz.", ok(Health), (503,)))


def names_route(rule: str) -> Route:
    return Route([rule], _names, Operation("The models' names.", ok(ModelNames), (503,)))


@public
def _readiness() -> Response:
    if reason := current().why_unready():
        return json_reply({"live": True, "ready": False, "error": reason, "code": "not_ready"}, 503)
    return json_reply(Health(live=True, ready=True))


@checks_models
def _names() -> Response:
    return json_reply(ModelNames(current().names(caller())))
