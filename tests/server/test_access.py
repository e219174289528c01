import re
import socket

import pytest

from linserve.errors import Forbidden
from linserve.server.access import Access
from linserve.server.app import create_app
from linserve.server.settings import Settings
from linserve.store import Store
from tests.support.server import WAYS, Server, eventually
from tests.support.traffic import ONE_ROW, save_versions

ADMIN, READER = ({"Authorization": f"Bearer {token}"} for token in ("admin-secret", "read-secret"))
OPEN_TO_ALL = {"/", "/healthz", "/readyz", "/metrics", "/ping", "/health", "/v2/health/live", "/v2/health/ready"}


@pytest.fixture
def make_app(tmp_path):
    apps = []

    def make(**settings):
        apps.append(create_app(Settings(store=str(tmp_path), **settings)))
        return apps[-1]

    yield make
    for app in apps:
        app.close()


@pytest.mark.parametrize(
    ("peer", "headers"),
    [
        ("127.0.0.1", {"host": "localhost:8000"}),
        ("::1", {"host": "[::1]:8000"}),
        ("::ffff:127.0.0.1", {"host": "127.0.0.1"}),
        ("127.0.0.1", {"host": "localhost:8000", "origin": "http://localhost:8000", "sec-fetch-site": "same-origin"}),
    ],
)
def test_a_direct_local_caller_needs_no_token(peer, headers, tmp_path):
    assert "admin" in Access(Settings(), tmp_path).admit(headers, "admin", peer).permissions


@pytest.mark.parametrize(
    ("peer", "headers", "reason"),
    [
        ("192.0.2.7", {}, "another address"),
        (None, {}, "another address"),
        ("127.0.0.1", {"host": "example.com"}, "Host"),
        ("127.0.0.1", {"host": "127.0.0.1.example.com"}, "Host"),
        ("127.0.0.1", {"host": "localhost:80@example.com"}, "Host"),
        ("127.0.0.1", {"host": ""}, "Host"),
        ("127.0.0.1", {"x-forwarded-for": "127.0.0.1"}, "proxy"),
        ("127.0.0.1", {"forwarded": "for=192.0.2.7"}, "proxy"),
        ("127.0.0.1", {"x-real-ip": "192.0.2.7"}, "proxy"),
        ("127.0.0.1", {"via": "1.1 proxy"}, "proxy"),
        ("127.0.0.1", {"origin": "https://example.com"}, "another site"),
        ("127.0.0.1", {"origin": "http://localhost:3000"}, "another site"),
        ("127.0.0.1", {"origin": "null"}, "another site"),
        ("127.0.0.1", {"sec-fetch-site": "same-site"}, "another site"),
    ],
)
def test_anyone_else_is_told_to_set_the_token(peer, headers, reason, tmp_path):
    with pytest.raises(Forbidden, match=f"{reason}.*LINSERVE_ADMIN_TOKEN"):
        Access(Settings(), tmp_path).admit({"host": "localhost:8000"} | headers, "admin", peer)


@pytest.mark.parametrize("headers", [{"Host": "example.com"}, {"X-Forwarded-For": "127.0.0.1"}, {"Origin": "null"}])
def test_the_local_rule_guards_changes_but_not_predictions(shared_server, headers):
    assert shared_server.put("/models/houses/aliases/live", json={"version": 1}, headers=headers).status_code == 403
    assert shared_server.post("/train", json={}, headers=headers).status_code == 403
    assert shared_server.post("/predict", json={"instances": [[1, "Nice"]]}, headers=headers).status_code == 200


def test_a_proxy_that_only_its_protocol_gives_away_is_not_local(shared_server):
    def status(path, protocol):
        with socket.create_connection(("127.0.0.1", shared_server.port)) as connection:
            connection.sendall(f"GET {path} {protocol}\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n".encode())
            with connection.makefile("rb") as reply:
                return int(reply.readline().split()[1])

    assert [status("/models/houses/records", protocol) for protocol in ("HTTP/1.0", "HTTP/1.1")] == [403, 200]
    assert status("/models/houses", "HTTP/1.0") == 200


@pytest.mark.parametrize("way", WAYS)
def test_tokens(tmp_path, way):
    save_versions(Store(tmp_path), 1)
    callers = [{}, {"Authorization": "Bearer wrong-é"}, {"Authorization": "Basic admin-secret"}, READER, ADMIN]
    with Server(tmp_path, way, admin_token="admin-secret\n", read_token="read-secret", access_log=True) as server:

        def statuses(method, path, body=None):
            return [server.request(method, path, json=body, headers=headers).status_code for headers in callers]

        assert statuses("POST", "/predict", ONE_ROW) == statuses("GET", "/models") == [401, 401, 401, 200, 200]
        assert statuses("PUT", "/models/houses/aliases/live", {"version": 1}) == [401, 401, 401, 403, 200]
        assert statuses("GET", "/readyz") == statuses("GET", "/metrics") == [200] * 5
        assert server.post("/predict").headers["WWW-Authenticate"] == "Bearer"
        assert {event["route"] for event in server.events("request")} >= {"/predict", "/models"}
        assert not server.events("no_admin_token")
        assert "secret" not in server.log + server.output + server.get("/metrics").text


def test_whoever_may_not_read_may_not_write(make_app, tmp_path):
    save_versions(Store(tmp_path), 2)
    app = make_app(read_token="read-secret")
    client = app.test_client()
    for rule in app.url_map.iter_rules():
        for method in rule.methods - {"GET", "HEAD", "OPTIONS"}:
            assert client.open(re.sub("<[^>]*>", "houses", rule.rule), method=method).status_code == 401, rule
    assert client.post("/models/houses/rollback", headers=READER | {"Via": "1.1 proxy"}).status_code == 403
    assert client.post("/models/houses/rollback", headers=READER).json["version"] == 1


def test_the_log_says_at_start_up_when_changes_need_no_token(shared_server):
    (event,) = shared_server.events("no_admin_token")
    assert "LINSERVE_ADMIN_TOKEN" in event["message"]


def test_with_a_read_token_only_probes_and_static_pages_are_open(make_app):
    app = make_app(admin_token="a", read_token="r")
    client = app.test_client()
    eventually(lambda: client.get("/readyz").status_code == 200)
    for rule in app.url_map.iter_rules():
        for method in rule.methods - {"HEAD", "OPTIONS"}:
            status = client.open(re.sub("<[^>]*>", "x", rule.rule), method=method).status_code
            if rule.rule in OPEN_TO_ALL:
                assert status == 200, rule
            elif not rule.rule.startswith(("/docs", "/openapi", "/static", "/console", "/favicon")):
                assert status == 401, rule


def test_a_new_route_is_guarded_without_asking(make_app):
    app = make_app(admin_token="a")
    app.add_url_rule("/new", "new", lambda: "hello", methods=["GET", "POST"])
    assert app.test_client().post("/new").status_code == 401
    assert app.test_client().get("/new").text == "hello"


def test_a_bug_is_a_json_500_whose_text_reaches_neither_caller_nor_log(make_app, capsys):
    app = make_app()
    value = "some-" + "value"
    app.add_url_rule("/bug", "bug", lambda: int(value))
    reply = app.test_client().get("/bug")
    log = capsys.readouterr().err
    assert (reply.status_code, reply.json["code"]) == (500, "internal_error")
    assert "ValueError" in log
    assert reply.headers["X-Request-ID"] in log
    assert value not in reply.text + log
