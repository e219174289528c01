"""The same requests through `linserve serve` and through plain Flask."""

import gzip
import http.client
import json
import socket
import zlib

import pytest

from linserve.store import Store
from tests.support.server import eventually
from tests.support.traffic import constant, predicted, save_versions

BODY = json.dumps({"instances": [[100, "Nice"]]}).encode()
LIMIT = 3 << 20


@pytest.fixture
def server(shared_server):
    return shared_server


def refusal(reply):
    assert reply.headers["Content-Type"] == "application/json"
    assert reply.json()["error"].endswith((".", "?"))
    return reply.status_code, reply.json()["code"]


def raw(server, request, hang_up=False):
    with server.connect() as connection:
        connection.sendall(request)
        if hang_up:
            connection.shutdown(socket.SHUT_WR)
            return connection.recv(4096)
        with http.client.HTTPResponse(connection) as reply:
            reply.begin()
            return reply.status, json.loads(reply.read())


def test_a_prediction_is_the_stored_models(server):
    expected = Store(server.store).load("houses").predict([[100, "Nice"]]).tolist()
    reply = server.post("/predict", data=BODY, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert reply.json() == {"model": "houses", "version": 1, "predictions": expected}
    assert server.post("/v1/models/houses/versions/1:predict", data=BODY).json()["predictions"] == expected
    table = server.post("/predict?model=houses@1", data="area,city\n100,Nice\n", headers={"Content-Type": "text/csv"})
    assert table.json()["predictions"] == expected


@pytest.mark.parametrize(("path", "status"), [("/", "alive"), ("/healthz", "alive"), ("/readyz", "ready")])
def test_probes(server, path, status):
    assert server.get(path).json() == {"status": status}
    assert server.request("HEAD", path).status_code == 200


@pytest.mark.parametrize(
    ("method", "path", "body", "expected"),
    [
        ("GET", "/nowhere", None, (404, "not_found")),
        ("GET", "/predict", None, (405, "method_not_allowed")),
        ("POST", "/healthz", None, (405, "method_not_allowed")),
        ("POST", "/predict?model=nobody", BODY, (404, "unknown_model")),
        ("POST", "/predict?model=houses@9", BODY, (404, "unknown_version")),
        ("POST", "/predict?model=houses@staging", BODY, (404, "unknown_alias")),
        ("POST", "/predict?model=../houses", BODY, (422, "invalid_name")),
        ("POST", "/predict", b'{"instances": [[1, "Oslo"]]}', (422, "unknown_category")),
        ("POST", "/predict?model=nobody&model=houses", BODY, (422, "invalid_option")),
        ("POST", "/predict?missing_values=-200&missing_values=-9", b"area,city\n-200,Nice\n", (422, "missing_value")),
        ("GET", "/models/nobody", None, (404, "unknown_model")),
        ("GET", "/models/%00%ff/versions", None, (422, "invalid_name")),
        ("GET", "/models/nobody/drift", None, (404, "unknown_model")),
        ("PUT", "/models/houses/aliases/a", b"", (422, "missing_option")),
        ("PUT", "/models/houses/aliases/a", b"version=1", (400, "malformed_json")),
        ("PUT", "/models/houses/aliases/a", b"[" * 4000, (400, "malformed_json")),
        ("PUT", "/models/houses/aliases/a", b"[1]", (400, "invalid_request")),
        ("POST", "/predict", b"[1]", (400, "invalid_request")),
        ("POST", "/predict", b'{"instances":', (400, "malformed_json")),
        ("PUT", "/models/houses/aliases/a", b'{"version": true}', (422, "invalid_option")),
        ("PUT", "/models/houses/aliases/a", b'{"version": [1]}', (422, "invalid_option")),
        ("PUT", "/models/houses/aliases/a", b'{"verson": 1}', (422, "unknown_option")),
        ("PUT", "/models/houses/aliases/a", b" " * 5000, (413, "body_too_large")),
        ("PUT", "/models/houses/aliases/a?version=2", b'{"version": 1}', (422, "invalid_option")),
        ("PUT", "/models/houses/aliases/a?version=1&version=2", b"", (422, "invalid_option")),
        ("PUT", "/models/houses/aliases/7", b'{"version": 1}', (422, "invalid_name")),
        ("POST", "/models/houses/rollback", None, (409, "no_earlier_version")),
        ("DELETE", "/models/houses", None, (409, "force_required")),
        ("DELETE", "/models/houses?force=perhaps", None, (422, "invalid_option")),
        ("DELETE", "/models/houses@1", None, (409, "version_in_use")),
    ],
    ids=lambda value: str(value)[:30],
)
def test_every_error_is_json(server, method, path, body, expected):
    assert refusal(server.request(method, path, data=body)) == expected


def test_a_wrong_method_or_path_is_told_the_right_one(server):
    assert "POST" in server.get("/predict").headers["Allow"]
    assert "Did you mean '/predict'?" in server.post("/predcit").json()["error"]


def test_a_refusal_has_its_protocols_own_body(server):
    assert "error_code" in server.post("/invocations", data=b" " * (LIMIT + 1)).json()


@pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_compressed_bodies(server, coding, compress):
    def send(data):
        return server.post("/predict", data=data, headers={"Content-Encoding": coding})

    assert send(compress(BODY)).json() == server.post("/predict", data=BODY).json()
    assert refusal(send(compress(BODY + b" " * LIMIT))) == (413, "body_too_large")
    for broken in (BODY, compress(BODY)[:-3], compress(BODY) + b"more"):
        assert refusal(send(broken)) == (400, "bad_encoding")


def test_an_unknown_encoding_is_refused(server):
    assert refusal(server.post("/predict", data=BODY, headers={"Content-Encoding": "br"})) == (400, "bad_encoding")


def test_the_size_limit_holds_with_or_without_a_declared_length(server):
    head = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (LIMIT + 1)
    assert raw(server, head)[0] == 413
    assert refusal(server.post("/predict", data=iter([BODY, b" " * LIMIT]))) == (413, "body_too_large")


def test_chunked_bodies_arrive_whole(server):
    assert server.post("/predict", data=iter([BODY[:9], BODY[9:]])).status_code == 200
    assert server.put("/models/houses/aliases/live", data=iter([b'{"vers', b'ion": 1}'])).json()["version"] == 1


def test_a_cut_off_body_is_not_acted_on(server):
    before = len(server.events("request_failed"))
    for target, body in ((b"PUT /models/houses/aliases/cut", b'{"version": 1}'), (b"POST /predict", BODY)):
        raw(server, b"%b HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n%b" % (target, body), hang_up=True)
    eventually(lambda: len(server.events("request_failed")) == before + 2)
    assert {event["code"] for event in server.events("request_failed")[before:]} == {"incomplete_body"}
    assert "cut" not in Store(server.store).state("houses").aliases


@pytest.mark.slow
def test_a_form_is_not_read_as_a_table(server):
    assert refusal(server.post("/predict", files={"data": b"area,city\n1,Nice\n"})) == (400, "invalid_request")


def test_a_large_batch_gets_the_answers_and_errors_of_a_small_one(server):
    rows = [[100.25, "Nice"]] * 80_000
    (one,) = server.post("/predict", json={"instances": rows[:1]}).json()["predictions"]
    body = json.dumps({"instances": rows, "model": "houses"}).encode()
    assert server.post("/predict", data=body).json()["predictions"] == pytest.approx([one] * len(rows))
    packed = server.post("/predict", data=gzip.compress(body), headers={"Content-Encoding": "gzip"})
    assert len(packed.json()["predictions"]) == len(rows)
    wrong = server.post("/predict", json={"instances": [*rows, [1, "Oslo"]]})
    assert (wrong.status_code, wrong.json()["row"], wrong.json()["column"]) == (422, len(rows), "city")
    assert refusal(server.post("/predict", json={"instances": rows, "model": "nobody"})) == (404, "unknown_model")


@pytest.mark.parametrize(("method", "path"), [("POST", "/predict"), ("GET", "/models"), ("GET", "/nowhere")])
def test_request_ids_are_returned_or_made(server, method, path):
    def returned(sent):
        return server.request(method, path, headers={"X-Request-ID": sent}).headers["X-Request-ID"]

    assert returned("trace-7") == "trace-7"
    made = [returned(sent) for sent in (None, None, '"<b>', "x" * 129)]
    assert len(set(made)) == 4
    assert all(len(text) < 30 and text.replace("-", "").isalnum() for text in made)


def test_an_error_is_logged_without_the_callers_values(server):
    reply = server.post("/predict", json={"instances": [[1, "Atlantis"]]}, headers={"X-Request-ID": "find-me"})
    assert "Atlantis" in reply.text
    (event,) = [event for event in server.events("request_failed") if event["request_id"] == "find-me"]
    assert {"code": "unknown_category", "status": 422, "model": "houses", "route": "/predict"}.items() <= event.items()
    assert "Atlantis" not in server.log
    assert not server.events("request")


def test_each_change_shows_in_the_very_next_prediction(server):
    save_versions(Store(server.store), 3, "cycle")
    for version in (1, 2, 3, 1, 2):
        assert server.put("/models/cycle/aliases/live", json={"version": version}).json()["live"]
        assert [predicted(server, "cycle") for _ in range(4)] == [version] * 4

    assert refusal(server.post("/models/cycle/rollback", json={"from_version": 3})) == (409, "version_mismatch")
    assert server.post("/models/cycle/rollback?from_version=2").json()["version"] == 1
    server.put("/models/cycle/aliases/staging", data='{"version": 3}')
    assert [predicted(server, ref) for ref in ("cycle", "cycle@staging", "cycle@2")] == [1, 3, 2]

    assert server.delete("/models/cycle@2").json() == {"name": "cycle", "deleted": [2]}
    assert predicted(server, "cycle@2") == "status 404"
    assert [line["version"] for line in server.get("/models/cycle/versions").json()["versions"]] == [1, 3]
    assert "cycle" in [line["name"] for line in server.get("/models").json()["models"]]
    assert server.get("/models/cycle@staging").json()["version"] == 3

    assert server.delete("/models/cycle?force=true").json()["deleted"] == [1, 3]
    assert predicted(server, "cycle") == "status 404"
    logged = {
        name: [e for e in server.events(name) if e["model"] == "cycle"]
        for name in ("alias_moved", "rolled_back", "deleted")
    }
    assert [len(events) for events in logged.values()] == [6, 1, 2]


def test_a_model_stored_by_another_process_is_served(server):
    for value in (5, 6):
        Store(server.store).save(constant(value, "offline"), promote="always")
        eventually(lambda value=value: predicted(server, "offline") == value)


@pytest.mark.slow
def test_training_then_predicting(server):
    for version, slope in ((1, 2), (2, 3)):
        table = {"name": "line", "promote": "always", "X": [[1], [2], [3]], "y": [slope * x for x in (1, 2, 3)]}
        assert server.post("/train", json=table).json()["version"] == version
        assert [predicted(server, "line") for _ in range(4)] == pytest.approx([2 * slope] * 4)
    eventually(lambda: server.metric("linserve_train_jobs_total", status="succeeded") == 2)
    assert server.metric("linserve_train_duration_seconds_count", algorithm="linear") == 2
