"""linserve beside itself with work taken out: how far it is from its worker's limit, and what drift costs."""

from collections.abc import Iterator
from functools import partial
from statistics import median, quantiles

from benchmarks.harness.load import load
from benchmarks.harness.results import Result, rate, times
from benchmarks.harness.run import OURS, Run
from benchmarks.harness.servers import Server, shared
from benchmarks.harness.traffic import Request, Traffic

SIZES = {1: "One row", 1000: "1,000 rows"}


def beside_variant(variant: str, label: str, pairs: int, run: Run) -> Iterator[Result]:
    server = run.once(shared, OURS, variant)
    for rows, work in SIZES.items():
        request = Traffic("linear", rows, "arrays").request(OURS)
        taken = [_pair(run, server, request) for _ in range(2 if run.quick else pairs)]
        ours, other = map(median, zip(*taken, strict=True))
        low, ratio, high = quantiles(without / whole for whole, without in taken)
        notes = [f"the middle half of {len(taken)} pairs of rounds gave {times(low)} to {times(high)}"]
        yield Result(f"{work}, beside {label}", rate(ours), rate(other), times(ratio), notes=notes)


def _pair(run: Run, server: Server, request: Request) -> list[float]:
    """The seconds for a request with the work, and then without it."""
    seconds = []
    for _ in range(2):
        seconds.append(load(run, server, request).seconds_each)
        server.ask(Request("/switch", b"{}"))
    return seconds


ROWS = {
    "limit-handler": partial(beside_variant, "empty", "an empty handler on the same worker", 5),
    # A difference this small needs more rounds.
    "drift": partial(beside_variant, "no-drift", "the same without drift", 15),
}
