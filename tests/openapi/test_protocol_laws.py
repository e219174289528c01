"""What every wire protocol must do. The requests are its own examples in the OpenAPI document."""

import gzip
import json
import re

import pytest
from numpy.testing import assert_allclose

from linserve.server import predict
from linserve.server.app import create_app
from linserve.server.codecs import replies
from linserve.server.codecs.call import LARGE
from linserve.server.protocols import PROTOCOLS
from linserve.server.settings import Settings
from tests.openapi.test_document import check, examples

READER = {"Authorization": "Bearer reader"}
pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS, ids=lambda protocol: protocol.title)


@pytest.fixture(scope="module")
def app(recipe_store):
    app = create_app(Settings(store=str(recipe_store), read_token="reader", max_predict_bytes=2 * LARGE))
    yield app
    app.close()


@pytest.fixture(scope="module")
def document(app):
    return app.test_client().get("/openapi.json", headers=READER).json


@pytest.fixture
def requests(app, document, protocol):
    """Each example of each rule: its body, its operation, and a function that posts a body to its address."""

    def poster(address, arguments):
        def post(body, headers=READER):
            all_headers = arguments["headers"] | headers
            return app.test_client().post(address, query_string=arguments["params"], data=body, headers=all_headers)

        return post

    found = []
    for path in (re.sub(r"<(\w+)>", r"{\1}", rule) for rule in protocol.rules):
        operation = document["paths"][path]["post"]
        for address, arguments in examples(document, path, operation):
            body = arguments.get("data") or json.dumps(arguments["json"])
            found.append((body.encode(), operation, poster(address, arguments)))
    assert found
    return found


def arrays_in(value):
    if isinstance(value, list):
        yield value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from arrays_in(member)


def test_the_reply_fits_its_schema_and_holds_the_predictions_that_drift_saw_once(app, document, requests, monkeypatch):
    seen = []
    monkeypatch.setattr(app.extensions["linserve"].drift, "observe", lambda *observed: seen.append(observed))
    for body, operation, post in requests:
        reply = post(body).json
        check(document, operation["responses"]["200"]["content"]["application/json"]["schema"], reply)
        ((loaded, cells, scores),) = seen
        expected = predict.predict(loaded.model, cells)
        assert expected.predictions.tolist() in list(arrays_in(reply))
        assert_allclose(scores, expected.scores)
        seen.clear()


def test_access_and_limits_hold_and_errors_have_a_code(requests):
    for body, _, post in requests:
        refusals = [post(body, {}), post(body.ljust(2 * LARGE + 1)), post(body, READER | {"Content-Encoding": "gzip"})]
        found = [(reply.status_code, reply.json["code"]) for reply in refusals]
        assert found == [(401, "unauthorized"), (413, "body_too_large"), (400, "bad_encoding")]


def test_a_body_that_is_cut_anywhere_is_answered_or_refused_but_never_a_crash(requests):
    for body, _, post in requests:
        assert {post(body[:end]).status_code for end in range(0, len(body), 7)} <= {200, 400, 422}


def test_a_compressed_body_and_one_read_by_a_side_process_get_the_same_reply(requests):
    body, _, post = requests[0]
    assert post(gzip.compress(body), READER | {"Content-Encoding": "gzip"}).json == post(body).json
    assert post(body.ljust(LARGE + 1)).json == post(body).json


def test_a_reply_in_pieces_is_the_same_reply(requests, monkeypatch):
    whole = [post(body).json for body, _, post in requests]
    result = predict.PredictResult
    monkeypatch.setattr(predict, "PredictResult", lambda *fields: result(*fields[:3], 100 * replies.LARGE_REPLY))
    streamed = [post(body) for body, _, post in requests]
    assert not any(reply.content_length for reply in streamed)
    assert [reply.json for reply in streamed] == whole
