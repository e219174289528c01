"""How long one-row predictions and probes take while the server's one core is under every pressure at once."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from threading import Event

import numpy as np
import orjson

from benchmarks.harness.processes import CLIENT_CORE
from benchmarks.harness.results import Result, duration
from benchmarks.harness.run import OURS, Failed, Run
from benchmarks.harness.servers import HOST, Server, serving
from benchmarks.harness.traffic import JSON, MODELS, Request, Traffic

IDLE, SLOW = 100, 100
BATCH_BYTES = 30 << 20
PERIOD = 0.01
MOST_JOBS = 100
WORK = f"p99 with {IDLE + SLOW} idle or slow connections, a full job queue and {BATCH_BYTES >> 20} MiB batches"


def pressure(run: Run) -> Iterator[Result]:
    watched = {
        "one row": Traffic("linear", 1, "arrays").request(OURS),
        "/healthz": Request("/healthz"),
        "/readyz": Request("/readyz"),
    }
    seconds, batch, stop = 1 if run.quick else 10, _batch(), Event()
    # The affinity is each thread's own.
    pool = ThreadPoolExecutor(len(watched) + 2, initializer=os.sched_setaffinity, initargs=(0, {CLIENT_CORE}))
    with serving(run, OURS) as server, ExitStack() as connections, pool:
        calm = list(pool.map(partial(_latencies, server, seconds / 2), watched.values()))
        server.ask(batch)
        _fill_queue(server)
        slow = _crowd(server, connections)
        batches = pool.submit(_repeat, partial(server.ask, batch), 0, stop)
        trickle = pool.submit(_repeat, lambda: [link.sendall(b" ") for link in slow], 0.5, stop)
        try:
            pressed = list(pool.map(partial(_latencies, server, seconds), watched.values()))
        finally:
            stop.set()
        trickle.result()
        if _fill_queue(server):
            raise Failed("the job queue did not stay full")
    for name, before, during in zip(watched, calm, pressed, strict=True):
        notes = [f"slowest of {len(during):,}: {duration(max(during))}", f"batches answered: {batches.result()}"]
        p99, calm_p99 = (duration(np.quantile(taken, 0.99)) for taken in (during, before))
        yield Result(f"{WORK}: {name}", p99, f"{calm_p99} when calm", target="all answered", met=True, notes=notes)


def _latencies(server: Server, seconds: float, request: Request) -> list[float]:
    """Each is timed from when it was due, so a stall also counts against the requests that it held back."""
    taken, start = [], time.perf_counter()
    with closing(server.connect()) as connection:
        for due in start + np.arange(0, seconds, PERIOD):
            time.sleep(max(0, due - time.perf_counter()))
            server.ask(request, connection)
            taken.append(time.perf_counter() - due)
    return taken


def _batch() -> Request:
    rows = orjson.dumps(MODELS["linear"].table(1000).drop("y").rows())[1:-1]
    return Request("/predict", b'{"model":"linear","instances":[%b]}' % b",".join([rows] * (BATCH_BYTES // len(rows))))


def _fill_queue(server: Server) -> int:
    """Submit jobs that will not end until one is turned away. Returns how many were taken."""
    job = {"name": "endless", "target": "y", "solver": "gradient", "epochs": 10**9, "learning_rate": 1e-9}
    body = orjson.dumps(job | {"data": MODELS["linear"].table(1000).to_dict(as_series=False)})
    for taken in range(MOST_JOBS):
        status, reply = server.send(Request("/train", body, JSON | {"Prefer": "respond-async"}))
        if status == 429:
            return taken
        if status != 202:
            raise Failed(f"/train answered {status}: {reply[:200]!r}")
    raise Failed(f"the job queue took {MOST_JOBS} jobs without filling")


def _crowd(server: Server, stack: ExitStack) -> list[socket.socket]:
    """Open every connection. Returns the slow ones, each of which has begun a body."""
    links = [stack.enter_context(socket.create_connection((HOST, server.port))) for _ in range(IDLE + SLOW)]
    for link in links[:SLOW]:
        link.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100000\r\n\r\n")
    return links[:SLOW]


def _repeat(action: Callable[[], object], pause: float, stop: Event) -> int:
    count = 0
    while not stop.wait(pause):
        action()
        count += 1
    return count


ROWS = {"pressure": pressure}
