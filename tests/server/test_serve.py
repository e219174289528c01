"""`linserve serve` as a process: settings, start-up, connections and shutdown."""

import asyncio
import http.client
import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest
import uvloop
from click.testing import CliRunner
from uvicorn.server import ServerState

from linserve.cli import main
from linserve.errors import Invalid
from linserve.options import fields_of
from linserve.server import context
from linserve.server.app import create_app
from linserve.server.http.connection import Connection
from linserve.server.http.dispatch import Dispatcher
from linserve.server.settings import Settings, read_settings
from linserve.store import Store
from linserve.store.watch import Watch
from tests.support.handmade import every_kind
from tests.support.server import Server, eventually, is_gone
from tests.support.traffic import ONE_ROW, predicted, save_versions

BODY = json.dumps(ONE_ROW).encode()
HOUSE = b'{"instances": [[1, "Nice"]]}'
HEAD, HOUSE_HEAD = (
    b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body) for body in (BODY, HOUSE)
)


def reply_on(connection):
    with http.client.HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())


def test_flags_beat_variables_which_beat_defaults():
    variables = {"LINSERVE_PORT": "9000", "LINSERVE_WORKERS": "3", "LINSERVE_REQUIRED_MODELS": "a, b@2"}
    settings = read_settings({"workers": "5"}, variables | {"LINSERVE_ADMIN_TOKEN": ""})
    assert settings == Settings(port=9000, workers=5, required_models=("a", "b@2"))


def test_the_port_variable_that_kubernetes_injects_is_ignored():
    assert read_settings({}, {"LINSERVE_PORT": "tcp://192.0.2.1:80"}).port == 8000


@pytest.mark.parametrize(
    ("text", "size"), [("1000", 1000), ("64MiB", 64 << 20), ("2Gi", 2 << 30), ("1.5 GB", 15 * 10**8)]
)
def test_sizes_may_have_a_unit(text, size):
    assert read_settings({"train_memory": text}, {}).train_memory == size


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("port", "70000"),
        ("workers", "0"),
        ("train_wait", "soon"),
        ("max_train_bytes", "1 pint"),
        ("read_token", "a secret"),
    ],
)
def test_a_bad_setting_is_named(name, text):
    with pytest.raises(Invalid, match=f"LINSERVE_{name.upper()}") as caught:
        read_settings({}, {f"LINSERVE_{name.upper()}": text})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("flags", "words"),
    [([], "is in use"), (["--default-model", "No Such"], "not a model name"), (["--store", "ftp://x"], "s3://")],
)
def test_a_failure_to_start_is_one_clear_message_and_leaves_nothing(tmp_path, flags, words):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = "0" if flags else str(taken.getsockname()[1])
        command = [sys.executable, "-m", "linserve", "serve", "--port", port, *flags]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        result = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False, timeout=60
        )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert words in result.stderr
    assert not list(tmp_path.iterdir())


def test_every_setting_is_a_flag_and_is_documented():
    help_text = CliRunner().invoke(main, ["serve", "--help"]).output
    manual = (Path(__file__).parents[2] / "docs/server.md").read_text()
    for name in fields_of(Settings):
        assert f"--{name.replace('_', '-')}" in help_text
        assert f"`{name}`" in manual


@pytest.mark.parametrize("stored", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_printed_request_works(tmp_path, stored):
    if stored:
        Store(tmp_path).save(every_kind())
    with Server(tmp_path) as server:
        eventually(lambda: "curl" in server.output)
        _, url, _, body = shlex.split(server.output.splitlines()[-1])
        assert server.post(url.removeprefix(server.url), data=body).status_code == (200 if stored else 201)


def test_a_server_that_has_never_reached_its_store_is_alive_but_not_ready(tmp_path):
    (tmp_path / "store").write_text("not a folder")
    with Server(tmp_path / "store", ready=False) as server:
        eventually(lambda: server.events("store_lost"))
        for probe in ("/readyz", "/v2/health/ready", "/ping"):
            reply = server.get(probe)
            assert (reply.status_code, reply.json()["code"]) == (503, "not_ready")
        (tmp_path / "store").unlink()
        eventually(lambda: server.get("/readyz").ok)


def test_the_very_first_probe_of_a_sound_server_is_ready(tmp_path, monkeypatch):
    updated = Watch.updated
    monkeypatch.setattr(Watch, "updated", lambda *arguments: time.sleep(0.02) or updated(*arguments))
    monkeypatch.setattr(context, "FIRST_LOOK", 30)
    app = create_app(Settings(store=str(tmp_path)))
    try:
        assert app.test_client().get("/readyz").status_code == 200
    finally:
        app.close()


def test_a_worker_stays_light_and_writes_only_to_its_temporary_folder(tmp_path):
    save_versions(Store(tmp_path / "store"), 1)
    (tmp_path / "home").mkdir()
    with Server(tmp_path / "store", env={"HOME": str(tmp_path / "home")}) as server:
        assert predicted(server) == 1
        assert server.get("/metrics").ok
        assert server.get("/models").ok
        (worker,) = server.workers()
        mapped = " ".join(region.path for region in worker.memory_maps())
        assert not [name for name in ("/scipy/", "/sklearn/", "polars", "pandas", "obstore") if name in mapped]
        assert worker.memory_info().rss < 80e6
        assert len(list(server.tmp.iterdir())) == 1
        assert not list((tmp_path / "home").iterdir())
        assert {path.name for path in server.folder.iterdir()} == {"stdout", "stderr", "tmp"}


@pytest.mark.slow
def test_stalled_and_broken_requests_are_refused_in_json(tmp_path):
    save_versions(Store(tmp_path), 1)
    upload = b"POST /train?target=y HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\nx,y\n1,2\n2,4\n3,7\n"
    sent = [(HEAD[:30], 408), (HEAD + BODY[:5], 408), (upload, 408), ("GET /models?é HTTP/1.1\r\n\r\n".encode(), 400)]
    with Server(tmp_path, upload_timeout=1) as server, server.connect() as idle, server.connect() as endless:
        connections = [server.connect() for _ in sent]
        for connection, (request, _) in zip(connections, sent, strict=True):
            connection.sendall(request)
        endless.sendall(HEAD[:-2] + b"X-Long: ")
        with suppress(ConnectionError):
            endless.sendall(b"a" * 1_000_000)
        assert reply_on(endless)[0] == 431
        for connection, (_, status) in zip(connections, sent, strict=True):
            with connection:
                assert reply_on(connection)[0] == status
        idle.sendall(HEAD + BODY)
        assert reply_on(idle)[0] == 200
        eventually(lambda: [event for event in server.events("request_failed") if event["route"] == "/train"])
        assert Store(tmp_path).names() == ["houses"]


def test_an_offer_to_upgrade_is_ignored_and_the_body_kept(shared_server):
    """Java's HTTP client makes this offer by default."""
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABkAAQCAAAAAAIAAAAA"}
    assert shared_server.post("/predict", json={"instances": [[1, "Nice"]]}, headers=offer).status_code == 200
    assert shared_server.put("/models/houses/aliases/live", json={"version": 1}, headers=offer).status_code == 200


def test_a_prediction_gets_one_reply_however_its_bytes_are_split(shared_server):
    request, replies = HOUSE_HEAD + HOUSE, []
    with shared_server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for cut in (0, 10, len(HOUSE_HEAD), len(HOUSE_HEAD) + 5, 0):
            connection.sendall(request[:cut])
            time.sleep(0.02)
            connection.sendall(request[cut:])
            with http.client.HTTPResponse(connection) as reply:
                reply.begin()
                replies.append((reply.status, sorted(map(str.lower, reply.headers)), reply.read()))
    assert replies == [replies[0]] * 5
    assert replies[0][0] == 200
    assert {"date", "x-request-id", "x-content-type-options"} <= set(replies[0][1])


def test_pipelined_requests_are_answered_in_order_and_the_last_may_close(shared_server):
    heads = [HOUSE_HEAD, b"GET /models HTTP/1.1\r\nHost: localhost\r\n\r\n", HOUSE_HEAD, HOUSE_HEAD]
    extras = [b"X-Request-ID: r%d\r\n" % number + b"Connection: close\r\n" * (number == 3) for number in range(4)]
    requests = [
        head[:-2] + extra + b"\r\n" + HOUSE * (head is HOUSE_HEAD) for head, extra in zip(heads, extras, strict=True)
    ]
    with shared_server.connect() as connection:
        connection.sendall(b"".join(requests))
        replies = b"".join(iter(lambda: connection.recv(1 << 16), b"")).lower()
    assert re.findall(rb"x-request-id: (r\d)", replies) == [b"r0", b"r1", b"r2", b"r3"]
    assert replies.count(b"http/1.1 200 ") == 4


def test_a_stream_of_whole_requests_is_not_taken_for_one_long_head(shared_server):
    padded = HOUSE_HEAD[:-2] + b"X-Padding: %b\r\n\r\n" % (b"a" * 4000) + HOUSE
    with shared_server.connect() as connection:
        for _ in range(40):
            connection.sendall(padded)
            assert reply_on(connection)[0] == 200


@pytest.mark.slow
def test_an_idle_connection_is_closed_after_keep_alive(tmp_path):
    with Server(tmp_path, keep_alive=1) as server, server.connect() as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert reply_on(connection)[0] == 200
        assert connection.recv(1) == b""


@pytest.mark.slow
def test_wsgi_workers_forked_from_one_app_act_as_one_server(tmp_path):
    with Server(tmp_path, "flask", env={"GUNICORN_CMD_ARGS": "--preload --workers 2"}) as server:
        for slope in range(1, 6):
            table = {"promote": "always", "X": [[1], [2], [3]], "y": [slope * x for x in (1, 2, 3)]}
            assert server.post("/train", json=table).status_code == 201
            assert [predicted(server, "default") for _ in range(4)] == pytest.approx([2 * slope] * 4)
        assert server.metric("linserve_predictions_total") == 20
        assert server.stop() == 0
        assert not list(server.tmp.iterdir())


@pytest.mark.slow
def test_sigterm_goes_unready_drains_and_leaves_nothing(tmp_path):
    save_versions(Store(tmp_path), 1)
    with Server(tmp_path, workers=2, drain_delay=5) as server, server.connect() as slow:
        family = server.family()
        slow.sendall(HEAD + BODY[:5])
        server.process.send_signal(signal.SIGTERM)
        eventually(lambda: server.get("/readyz").status_code == 503)
        assert (predicted(server), server.get("/healthz").status_code) == (1, 200)

        eventually(lambda: len(server.workers()) == 1)
        slow.sendall(BODY[5:])
        assert reply_on(slow)[1]["predictions"] == [1]
        assert server.process.wait(30) == 0
        assert all(is_gone(process.pid) for process in family)
        assert not list(server.tmp.iterdir())
        events = [json.loads(line)["event"] for line in server.log.splitlines()]
        assert events == ["no_admin_token", "started", "stopping"]


def test_a_connection_that_is_being_accepted_as_draining_begins_is_told_to_close(tmp_path):
    """uvicorn has made its protocol, but does not yet list it among the connections that it retires."""

    async def ask(client, accepted):
        state = ServerState()
        connection = Connection(SimpleNamespace(loaded_app=Dispatcher(service), timeout_keep_alive=60), state)
        state.lame_duck = True
        transport, _ = await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, accepted)
        client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
        with closing(transport):
            return await asyncio.to_thread(client.recv, 4096)

    with closing(context.Service(Settings(store=str(tmp_path)), tmp_path)) as service:
        service.start()
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_connection(listener.getsockname(), 60) as client,
        ):
            reply = uvloop.run(ask(client, listener.accept()[0]))
    assert reply.startswith(b"HTTP/1.1 200")
    assert b"connection: close" in reply


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_an_interrupted_or_killed_master(tmp_path, how):
    with Server(tmp_path, workers=2) as server:
        family = server.family()
        server.process.send_signal(how)
        eventually(lambda: all(is_gone(process.pid) for process in family))
        assert not list(server.tmp.iterdir())
        assert "Traceback" not in server.log
