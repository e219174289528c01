"""One-row requests to a model of each family, beside least squares on the same server."""

from collections.abc import Iterator
from functools import partial

import orjson
import polars as pl

import linserve
from benchmarks.harness import traffic
from benchmarks.harness.load import load
from benchmarks.harness.results import Result, rate, versus
from benchmarks.harness.run import OURS, Run, interleave
from benchmarks.harness.servers import serving
from linserve.options import ALGORITHMS

LEAST_SHARE = 0.85
# No other row serves this set of models, so the store is this row's own.
BASE = ("linear", "logistic")
CASES = {
    name: (algorithm.title, {"algorithm": name})
    for name, algorithm in ALGORITHMS.items()
    if algorithm.families != ALGORITHMS["linear"].families and name != "logistic"
} | {
    "exposure": ("Poisson regression with an exposure", {"algorithm": "poisson", "exposure": "x10"}),
    "log_target": ("Least squares on the target's logarithm", {"target": "log(y)"}),
    "proportion": ("Logistic regression of proportions", {"algorithm": "logistic"}),
}


def beside_least_squares(run: Run) -> Iterator[Result]:
    # A target between 0 and 1 suits every family.
    table = traffic.MODELS["linear"].table(traffic.TRAINING_ROWS)
    table = table.with_columns(pl.col("x10").exp(), y=1 / (1 + pl.col("y").exp()))
    for name, (_, options) in CASES.items():
        linserve.train(table, name=name, store=run.once(traffic.store, *BASE), **{"target": "y"} | options)
    instances = table.drop("y").head(1).rows()
    with serving(run, OURS, BASE) as server:
        measures = {
            name: partial(
                load, run, server, traffic.Request("/predict", orjson.dumps({"model": name, "instances": instances}))
            )
            for name in ("linear", *CASES)
        }
        loads = interleave(measures, run.rounds, (), lambda taken: taken.seconds_each)
    for name, (title, _) in CASES.items():
        costs = {OURS: loads[name].seconds_each, "least squares": loads["linear"].seconds_each}
        yield versus(f"One row: {title}", costs, rate, LEAST_SHARE)


ROWS = {"serve-families": beside_least_squares}
