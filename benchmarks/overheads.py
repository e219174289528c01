"""linserve beside itself with work taken out: how far it is from its worker's limit, and what drift costs."""

from collections.abc import Iterator
from functools import partial

from benchmarks.load import load
from benchmarks.results import Result, rate, times
from benchmarks.run import OURS, Run
from benchmarks.servers import shared
from benchmarks.traffic import Traffic

SIZES = {1: "One row", 1000: "1,000 rows"}


def beside_variant(variant: str, label: str, rounds: int, run: Run) -> Iterator[Result]:
    servers = {OURS: run.once(shared, OURS), variant: run.once(shared, OURS, variant)}
    for rows, work in SIZES.items():
        request = Traffic("linear", rows, "arrays").request(OURS)
        # Noise here is larger than the difference and only ever adds time, so each side gets its best round.
        turns = range(1 if run.quick else rounds)
        taken = [[load(run, server, request).seconds_each for server in servers.values()] for _ in turns]
        ours, other = map(min, zip(*taken, strict=True))
        notes = [f"{(ours - other) * 1e6:+.1f} µs a request"]
        yield Result(f"{work}, beside {label}", rate(ours), rate(other), times(other / ours), notes=notes)


ROWS = {
    "limit-handler": partial(beside_variant, "empty", "an empty handler on the same worker", 6),
    # A difference this small needs more rounds.
    "drift": partial(beside_variant, "no-drift", "the same without drift", 15),
}
