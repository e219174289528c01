"""Both ports under TLS, and the connection's rules there."""

import http.client
import json
import signal
import socket
import ssl
import subprocess

import pytest
import requests

from linserve.errors import Invalid
from linserve.server.tls import Certificate
from linserve.store import Store
from tests.support.certificates import certificate
from tests.support.grpc_calls import channel_to, predicted
from tests.support.server import Server, eventually
from tests.support.traffic import ONE_ROW, constant

pytestmark = pytest.mark.slow


def prediction(rows=1, headers=""):
    body = json.dumps({"instances": [[2]] * rows})
    return f"POST /predict HTTP/1.1\r\nHost: a\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()


def connect(server):
    """With a small receive buffer, so that the kernel hides little of what is left unread."""
    plain = socket.socket()
    plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32 << 10)
    plain.settimeout(30)
    plain.connect(("127.0.0.1", server.port))
    context = ssl.create_default_context(cafile=server.env["LINSERVE_TLS_CERT"])
    return context.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False)


def everything_from(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def drops(server, code):
    return [event for event in server.events("connection_dropped") if event["code"] == code]


def serving(folder, **settings):
    Store(folder / "store").save(constant(1 / 3))
    return Server(folder / "store", grpc_port=0, **certificate(folder), **settings)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("tls"), upload_timeout=2) as server:
        yield server


def test_predictions_probes_and_flasks_routes_answer(server):
    assert server.url.startswith("https://")
    assert server.post("/predict", json=ONE_ROW).json()["predictions"] == [1 / 3]
    assert [server.get(path).status_code for path in ("/healthz", "/readyz", "/metrics", "/models")] == [200] * 4
    table = "area,price\n" + "1.25,2.5\n" * 200_000
    assert server.post("/evaluate", data=table).json()["rows"] == 200_000


def test_a_pipeline_is_answered_in_full_and_closed_properly(server):
    with connect(server) as connection:
        connection.sendall(prediction() * 500 + prediction(headers="Connection: close\r\n"))
        assert everything_from(connection).count(b"HTTP/1.1 200") == 501


def test_a_streamed_reply_arrives_whole(server):
    assert server.post("/predict", json={"instances": [[2]] * 300_000}).json()["predictions"] == [1 / 3] * 300_000


def test_a_client_that_stops_reading_one_reply_is_dropped(server):
    before = len(drops(server, "reply_timeout"))
    with connect(server) as connection:
        connection.sendall(prediction(100_000))
        eventually(lambda: len(drops(server, "reply_timeout")) > before)


def test_a_pipeline_is_not_read_while_its_replies_are_unread(server):
    sent = 0
    with connect(server) as connection:
        connection.settimeout(1)
        with pytest.raises(OSError):  # noqa: PT011, PT012
            while sent < 100 << 20:
                sent += connection.send(prediction(1000))
    assert sent < 30 << 20


def test_a_stalled_request_is_told_so(server):
    with connect(server) as connection:
        connection.sendall(prediction()[:-3])
        assert everything_from(connection).startswith(b"HTTP/1.1 408")


def test_plain_http_is_told_to_use_tls(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("GET", "/readyz")
    reply = connection.getresponse()
    assert (reply.status, json.load(reply)["code"]) == (400, "tls_required")
    connection.close()


def test_a_renewal_reaches_both_ports_and_idle_clients_do_not_hold_up_the_shutdown(tmp_path):
    with serving(tmp_path) as server:
        old, new = (tmp_path / "server.crt").read_bytes(), certificate(tmp_path, "renewed")
        (tmp_path / "old.crt").write_bytes(old)
        new["tls_key"].replace(tmp_path / "server.key")
        eventually(lambda: server.events("certificate_not_reloaded"))
        with channel_to(server, old) as channel:
            assert predicted(channel, [[2]]) == [1 / 3]
        assert server.get("/readyz").ok
        new["tls_cert"].replace(tmp_path / "server.crt")
        eventually(lambda: server.events("certificate_reloaded"))
        with pytest.raises(requests.exceptions.SSLError):
            server.get("/readyz", verify=str(tmp_path / "old.crt"))
        with channel_to(server, (tmp_path / "server.crt").read_bytes()) as channel, connect(server):
            assert predicted(channel, [[2]]) == [1 / 3]
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(20) == 0
        assert all(line.startswith("{") for line in server.log.splitlines()), server.log


def test_unusable_files_are_refused_with_the_reason(tmp_path):
    (cert, key), other = certificate(tmp_path).values(), certificate(tmp_path, "other")["tls_key"]
    encrypt = ["openssl", "pkey", "-aes128", "-passout", "pass:word", "-in", key, "-out", tmp_path / "locked.key"]
    subprocess.run(encrypt, check=True)
    faults = {
        "both": (cert, None),
        "No such file": (cert, tmp_path / "absent"),
        "not the certificate's": (cert, other),
        "must be a PEM": (key, cert),
        "encrypted": (cert, tmp_path / "locked.key"),
    }
    for fault, files in faults.items():
        with pytest.raises(Invalid, match=fault):
            Certificate(*files)
