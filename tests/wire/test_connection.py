"""A connection to `linserve serve`: pipelines, half-closed and stalled clients, and large replies."""

import http.client
import json
import re
import socket
import threading
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.store import Store
from tests.support.handmade import AREA, CITY, make_model, numeric_inputs
from tests.support.server import Server, eventually

MIB = 1 << 20
CLASSIFIER = make_model(numeric_inputs(10), classes=list(range(20)), name="classes")
HOUSE = b'{"instances": [[1, "Nice"]]}'


def post(path, body, *headers):
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


def explained(rows):
    return json.dumps({"model": "classes", "explain": True, "instances": [[1] * 10] * rows}).encode()


ONE = post("/predict", HOUSE)
CHUNKED = b"POST /predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(HOUSE), HOUSE)
# Between them they take every way through the server: the event loop, a thread, Flask, and a refusal.
REQUESTS = {
    ONE: 200,
    CHUNKED: 200,
    post("/predict", HOUSE, "Connection: Upgrade", "Upgrade: h2c"): 200,
    post("/predict", b"AREA,CITY\n1,Nice\n", "Content-Type: text/csv"): 200,
    post("/predict", b"{"): 400,
    post("/predict?model=nobody", HOUSE): 404,
    post("/nowhere", b"unread"): 404,
    post("/models/houses/rollback", b'{"from_version": 7}'): 409,
    b"GET /healthz HTTP/1.1\r\n\r\n": 200,
    b"HEAD /v1/models HTTP/1.1\r\n\r\n": 200,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = Store(folder := tmp_path_factory.mktemp("store"))
    for model in (make_model([AREA, CITY]), CLASSIFIER):
        store.save(model)
    with Server(folder, default_model="houses", upload_timeout=2) as running:
        yield running


def received(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def statuses(replies):
    return list(map(int, re.findall(rb"HTTP/1\.1 (\d+)", replies)))


def held(server):
    return server.workers()[0].memory_info().rss


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(st.lists(st.sampled_from(list(REQUESTS)), min_size=1, max_size=6), st.lists(st.integers(0, 600), max_size=4))
def test_a_half_closed_client_gets_every_reply_in_order_however_its_bytes_are_split(server, requests, cuts):
    sent = b"".join(requests)
    with server.connect() as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start, end in pairwise([0, *sorted(cuts), None]):
            connection.sendall(sent[start:end])
        connection.shutdown(socket.SHUT_WR)
        assert statuses(received(connection)) == [REQUESTS[request] for request in requests]


def test_requests_before_a_malformed_one_are_answered_first(server):
    with server.connect() as connection:
        connection.sendall(b"GET /models HTTP/1.1\r\n\r\n" + ONE + b"nonsense\r\n\r\n")
        assert statuses(received(connection)) == [200, 200, 400]


@pytest.mark.parametrize(("path", "status"), [("/predict", 200), ("/models/houses/rollback", 422)])
def test_a_client_that_expects_to_be_asked_for_its_body_is_asked(server, path, status):
    with server.connect() as connection:
        connection.sendall(post(path, HOUSE, "Expect: 100-continue", "Connection: close").removesuffix(HOUSE))
        assert statuses(connection.recv(100)) == [100]
        connection.sendall(HOUSE)
        assert statuses(received(connection)) == [status]


@pytest.mark.skipif(not hasattr(socket, "TCP_QUICKACK"), reason="only Linux can acknowledge at once")
def test_a_head_is_acknowledged_at_once_so_that_nagles_algorithm_does_not_hold_the_body_back(server):
    def unacknowledged():
        return np.frombuffer(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32), np.uint32)[6]

    counts = []
    with server.connect() as connection, server.connect() as other:
        for _ in range(30):
            connection.sendall(ONE.removesuffix(HOUSE))
            for _ in range(2):  # The worker has then read the head.
                other.sendall(ONE)
                other.recv(MIB)
            counts.append(unacknowledged())
            connection.sendall(HOUSE)
            connection.recv(MIB)
    assert not any(counts)


@pytest.mark.slow
def test_a_long_pipeline_is_answered_whole_in_flat_memory(server):
    def write():
        connection.sendall(ONE * count)
        connection.shutdown(socket.SHUT_WR)

    count, before = 30_000, held(server)
    with server.connect() as connection:
        writer = threading.Thread(target=write)
        writer.start()
        assert statuses(received(connection)) == [200] * count
        writer.join()
    assert held(server) < before + 15 * MIB


@pytest.mark.slow
def test_a_client_that_never_reads_is_held_back_and_then_dropped(server):
    before, sent = held(server), 0
    with server.connect() as connection, suppress(ConnectionError):
        while sent < 100 * MIB:
            sent += connection.send(ONE * 1000)
    assert sent < 100 * MIB
    assert held(server) < before + 15 * MIB


@pytest.mark.slow
def test_large_replies_are_streamed_within_a_budget_that_a_stalled_reader_gives_back(server):
    def ask():
        return server.post("/predict", data=explained(45_000), stream=True)

    before, dropped = held(server), len(server.events("connection_dropped"))
    with ask() as stalled, ask() as refused:
        assert (stalled.status_code, refused.status_code) == (200, 429)
        assert server.post("/predict", data=HOUSE).ok
        assert held(server) < before + 150 * MIB
        eventually(lambda: server.events("connection_dropped")[dropped:])
    assert server.events("connection_dropped")[-1]["code"] == "reply_timeout"
    with ask() as again:
        assert again.status_code == 200


@pytest.mark.parametrize("version", [b"HTTP/1.1", b"HTTP/1.0"])
def test_a_streamed_reply_arrives_whole(server, version):
    with server.connect() as connection:
        connection.sendall(post("/predict", explained(1200)).replace(b"HTTP/1.1", version))
        with http.client.HTTPResponse(connection) as reply:
            reply.begin()
            assert reply.length is None
            assert len(json.loads(reply.read())["contributions"]) == 1200
