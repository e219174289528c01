"""One row whose header and body are sent apart, as Python's clients send them, beside the same row sent whole.

wrk cannot split a request, and a client in Python cannot keep the worker busy, so the cost is the worker's CPU time.
"""

import os
import re
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks.harness.load import CONNECTIONS, SECONDS
from benchmarks.harness.processes import CLIENT_CORE
from benchmarks.harness.results import Result, duration, times
from benchmarks.harness.run import OURS, Failed, Run, interleave
from benchmarks.harness.servers import HOST, PATIENCE, Server, shared
from benchmarks.serving.footprint import ONE_ROW, worker_of

ROUNDS = 7
MOST_EXTRA = 1.1
# A delayed acknowledgement takes 40 ms.
STALL = 0.005
# What the requests library sends.
HEAD = (
    "POST {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: python-requests\r\nAccept-Encoding: gzip, deflate\r\n"
    "Accept: */*\r\nConnection: keep-alive\r\nContent-Length: {length}\r\nContent-Type: application/json\r\n\r\n"
)
LENGTH = re.compile(rb"content-length: (\d+)")


def two_packets(run: Run) -> Iterator[Result]:
    server, request = run.once(shared, OURS), ONE_ROW.request(OURS)
    parts = [HEAD.format(path=request.path, host=HOST, length=len(request.body)).encode(), request.body]
    ways = {"whole": [b"".join(parts)], "split": parts}
    measures = {name: partial(_cpu_seconds_each, server, packets) for name, packets in ways.items()}
    whole, split = interleave(measures, 1 if run.quick else ROUNDS).values()
    work = "One row, header and body in two packets"
    yield Result(
        f"{work}: worker's CPU time",
        f"{split * 1e6:.1f} µs",
        f"in one packet {whole * 1e6:.1f} µs",
        times(whole / split),
        f"within {MOST_EXTRA - 1:.0%}",
        split <= MOST_EXTRA * whole,
    )
    waited = _latency_with_nagle(server, parts)
    yield Result(
        f"{work}, without TCP_NODELAY", duration(waited), target=f"under {duration(STALL)}", met=waited < STALL
    )


def _cpu_seconds_each(server: Server, packets: Sequence[bytes]) -> float:
    worker, replies = worker_of(server), 0
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {CLIENT_CORE})
        connections = [stack.enter_context(_connect(server, no_delay=True)) for _ in range(CONNECTIONS)]
        before, deadline = sum(worker.cpu_times()[:2]), time.perf_counter() + SECONDS
        while time.perf_counter() < deadline:
            _exchange(connections, packets)
            replies += len(connections)
        return (sum(worker.cpu_times()[:2]) - before) / replies


def _latency_with_nagle(server: Server, packets: Sequence[bytes]) -> float:
    """The median. There are many, since Linux acknowledges a new connection's first packets at once."""
    seconds = []
    with _connect(server, no_delay=False) as connection:
        for _ in range(100):
            started = time.perf_counter()
            _exchange([connection], packets)
            seconds.append(time.perf_counter() - started)
    return median(seconds)


def _connect(server: Server, no_delay: bool) -> socket.socket:
    connection = socket.create_connection((HOST, server.port), PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, no_delay)
    return connection


def _exchange(connections: Sequence[socket.socket], packets: Sequence[bytes]) -> None:
    """Send the request on each connection, and then read each reply, which is short enough to come in one piece."""
    for connection in connections:
        for packet in packets:
            connection.sendall(packet)
    for connection in connections:
        head, _, body = connection.recv(4096).partition(b"\r\n\r\n")
        if not head.startswith(b"HTTP/1.1 200") or int(LENGTH.search(head)[1]) != len(body):
            raise Failed(f"{OURS} answered {head[:200]!r} and {body[:200]!r}")


ROWS = {"serve-one-two-packets": two_packets}
