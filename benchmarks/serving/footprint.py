"""Start time and memory beside MLServer, each with one model."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

import psutil

from benchmarks.harness.load import load
from benchmarks.harness.processes import family
from benchmarks.harness.results import Result, duration, megabytes, times, versus
from benchmarks.harness.run import OURS, Run, Unavailable, interleave
from benchmarks.harness.servers import Server, serving
from benchmarks.harness.traffic import Traffic
from benchmarks.serving.throughput import check

PEER = "MLServer"
ONE_ROW = Traffic("linear", 1, "arrays")
WORKER_LIMIT = 80e6


def footprint(run: Run) -> Iterator[Result]:
    memory, notes = {OURS: _memory(run, OURS)}, []
    try:
        memory[PEER] = _memory(run, PEER)
    except Unavailable as error:
        notes.append(f"{PEER} {error}")
    starts = interleave({name: partial(_start, run, name) for name in memory}, run.rounds)
    yield versus("From launch to the first prediction", starts, duration, 3, notes)

    worker, whole = memory[OURS]
    notes = [f"all of linserve's processes, shared pages counted once: {megabytes(whole)}", *notes]
    work, target = "A worker's resident memory after load", f"under {megabytes(WORKER_LIMIT)}"
    result = Result(work, megabytes(worker), target=target, met=worker < WORKER_LIMIT, notes=notes)
    if PEER in memory:
        result.beside, result.ratio = f"{PEER} {megabytes(memory[PEER][0])}", times(memory[PEER][0] / worker)
    yield result


def _start(run: Run, name: str) -> float:
    with serving(run, name) as server:
        return server.start_seconds


def _memory(run: Run, name: str) -> tuple[int, int]:
    """The resident bytes of the process that answers, and the proportional bytes of the whole server."""
    with serving(run, name) as server:
        check(run, server, ONE_ROW)
        for traffic in (ONE_ROW, ONE_ROW._replace(rows=1000)):
            load(run, server, traffic.request(name))
        whole = sum(member.memory_full_info().pss for member in family(server.process))
        return worker_of(server).memory_info().rss, whole


def worker_of(server: Server) -> psutil.Process:
    """The process that answers a prediction."""
    with closing(server.connect()) as connection:
        server.ask(ONE_ROW.request(server.name), connection)
        client, members = connection.sock.getsockname(), family(server.process)
        (worker,) = (member for member in members if any(link.raddr == client for link in member.net_connections()))
        return worker


ROWS = {"start-and-memory": footprint}
