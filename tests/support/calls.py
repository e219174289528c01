"""Calling a prediction route's handler with no server in between."""

import json

import pytest

from linserve.errors import LinserveError
from linserve.server.http.replies import status_of
from linserve.server.protocols import ROUTES, Call

PREDICT = "/predict"
INFER = "/v2/models/<name>/infer"
V1 = "/v1/models/<name>:predict"
INVOCATIONS = "/invocations"
HANDLERS = {route.rule: route.handler for route in ROUTES}


def send(rule, model, body, headers=None, **query):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    path = {"name": model.card.name} if "<name>" in rule else {}
    return HANDLERS[rule](Call(content, headers or {}, query, path), lambda _: model)


def answer(*arguments, **query):
    return json.loads(send(*arguments, **query).body)


def refusal(*arguments, **query):
    """The error's body, with its status added."""
    with pytest.raises(LinserveError) as caught:
        send(*arguments, **query)
    return caught.value.to_dict() | {"status": status_of(caught.value)}
