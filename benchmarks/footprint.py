"""Start time and memory beside MLServer, each with one model."""

from collections.abc import Iterator
from functools import partial

from benchmarks.load import load
from benchmarks.processes import family
from benchmarks.results import Result, duration, megabytes, times, versus
from benchmarks.run import OURS, Run, Unavailable, interleave
from benchmarks.servers import serving
from benchmarks.serving import check
from benchmarks.traffic import Traffic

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
        members, connection = family(server.process), server.connect()
        server.ask(ONE_ROW.request(name), connection)
        client = connection.sock.getsockname()
        (worker,) = (member for member in members if any(link.raddr == client for link in member.net_connections()))
        connection.close()
        return worker.memory_info().rss, sum(member.memory_full_info().pss for member in members)


ROWS = {"start-and-memory": footprint}
