"""Requests per second beside other model servers, with linserve's validation, metrics and drift on."""

from collections.abc import Iterator
from functools import partial

from benchmarks.harness.load import load
from benchmarks.harness.results import Result, duration, rate, versus
from benchmarks.harness.run import OURS, Failed, Run, Unavailable, agree, interleave
from benchmarks.harness.servers import PEERS, Server, shared
from benchmarks.harness.traffic import Traffic, figures

SAME_ANSWER = 1e-7
WARM_UP = 5
# Each row's work, traffic and target.
CASES = {
    "serve-one-arrays": ("One row, an array", Traffic("linear", 1, "arrays"), 16),
    "serve-one-objects": ("One row, an object", Traffic("linear", 1, "objects"), 6),
    "serve-batch-arrays": ("1,000 rows, arrays", Traffic("linear", 1000, "arrays"), 3.5),
    "serve-batch-objects": ("1,000 rows, objects", Traffic("linear", 1000, "objects"), 2.5),
    "serve-batch-v2-json": ("1,000 rows, V2 JSON", Traffic("linear", 1000, "tensor"), 2.5),
    "serve-batch-v2-binary": ("1,000 rows, V2 binary", Traffic("linear", 1000, "binary"), 2.5),
    "serve-batch-csv": ("1,000 rows, CSV", Traffic("linear", 1000, "csv"), 2.5),
    "serve-categories-one": ("One row with 3 categories", Traffic("categories", 1, "objects"), 5),
    "serve-categories-batch": ("1,000 rows with 3 categories", Traffic("categories", 1000, "objects"), 2),
    "serve-logistic-one": ("One row, logistic", Traffic("logistic", 1, "arrays"), 5),
    "serve-logistic-batch": ("1,000 rows, logistic", Traffic("logistic", 1000, "arrays"), 3.5),
    "serve-intervals-one": ("One row with an interval", Traffic("intervals", 1, "arrays"), 5),
    "serve-intervals-batch": ("1,000 rows with intervals", Traffic("intervals", 1000, "arrays"), 3.5),
    "serve-wide-one": ("One row of 200 inputs", Traffic("wide", 1, "arrays"), 5),
    "serve-wide-batch": ("1,000 rows of 200 inputs", Traffic("wide", 1000, "arrays"), 2),
}


def check(run: Run, server: Server, traffic: Traffic) -> None:
    """Compare a server's answers with ours, which also warms it up."""
    expected = figures(run.once(shared, OURS).ask(traffic.request(OURS)))
    request = traffic.request(server.name)
    if not all(agree(figures(server.ask(request)), expected, SAME_ANSWER) for _ in range(WARM_UP)):
        raise Failed(f"{server.name} and {OURS} give different answers")


def race(work: str, traffic: Traffic, target: float, run: Run) -> Iterator[Result]:
    servers, notes = {OURS: run.once(shared, OURS)}, []
    for name in filter(traffic.request, PEERS):
        try:
            servers[name] = run.once(shared, name)
        except Unavailable as error:
            notes.append(f"{name} {error}")
    for server in servers.values():
        check(run, server, traffic)
    peers = servers.keys() - {OURS}
    measures = {name: partial(load, run, server, traffic.request(name)) for name, server in servers.items()}
    loads = interleave(measures, run.rounds, peers, lambda taken: taken.seconds_each)
    yield versus(work, {name: taken.seconds_each for name, taken in loads.items()}, rate, target, notes)
    if (traffic.model, traffic.rows) == ("linear", 1):
        yield versus(f"{work}: p99", {name: taken.p99 for name, taken in loads.items()}, duration, 1)


ROWS = {name: partial(race, *case) for name, case in CASES.items()}
