"""Sending a request through the one prediction path, for a given model and with no server or store."""

import json
from types import SimpleNamespace

import pytest

from linserve.errors import LinserveError
from linserve.server import predict
from linserve.server.budget import Reservation
from linserve.server.codecs.call import Call
from linserve.server.http.replies import status_of
from linserve.server.protocols import PREDICTION_RULES
from linserve.server.settings import Settings

PREDICT = "/predict"
INFER = "/v2/models/<name>/infer"
V1 = "/v1/models/<name>:predict"
INVOCATIONS = "/invocations"
COUNTS = SimpleNamespace(**dict.fromkeys(("count", "predicted", "failed"), lambda *_: None))


def call_of(rule, model, body, headers, query):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return Call(content, headers or {}, tuple(query.items()), {"name": model.card.name} if "<name>" in rule else {})


def send(rule, model, body, /, headers=None, may_block=True, **query):
    """The reply, with the `cells` that were scored, their `scores`, and the `reference` that was looked up."""
    call, seen = call_of(rule, model, body, headers, query), SimpleNamespace()
    call.may_block = may_block

    def loaded(reference, _):
        seen.reference = reference
        return SimpleNamespace(model=model, metrics=COUNTS)

    def observe(_, cells, scores):
        seen.cells, seen.scores = cells, scores

    drift = SimpleNamespace(observe=observe, count_refusal=lambda *_: None)
    models = SimpleNamespace(loaded=loaded, recording=lambda _: None)
    predictions = predict.Predictions(Settings(), None, models, COUNTS, drift, None)
    reply = predictions.predict(PREDICTION_RULES[rule], call, Reservation(predictions.budget), None)
    seen.pieces = [reply.body] if isinstance(reply.body, bytes) else list(reply.body)
    seen.body, seen.content_type, seen.headers = b"".join(seen.pieces), reply.content_type, reply.headers
    return seen


def answer(*arguments, **query):
    return json.loads(send(*arguments, **query).body)


def refusal(*arguments, **query):
    """The error's body, with its status added."""
    with pytest.raises(LinserveError) as caught:
        send(*arguments, **query)
    return caught.value.to_dict() | {"status": status_of(caught.value)}
