"""Thousands of small appends to one model: the last should cost what an early one does."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

import linserve
from benchmarks.harness.results import Result, duration, megabytes, times
from benchmarks.harness.run import Failed, Run, interleave

APPENDS, EARLY, KEPT = 2000, 100, 20
ROWS_EACH, INPUTS = 20, 5
MOST_GROWTH = 1.25


def late_beside_early(run: Run) -> Iterator[Result]:
    rng = np.random.default_rng(0)

    def table() -> pl.DataFrame:
        X = rng.normal(size=(ROWS_EACH, INPUTS))
        return pl.DataFrame(X).with_columns(y=X.sum(axis=1) + rng.normal(size=ROWS_EACH))

    def append(store: Path, **options: int) -> float:
        rows, started = table(), time.perf_counter()
        if not linserve.train(rows, append=True, store=store, **options).card.live:
            raise Failed("An append was held back.")
        return time.perf_counter() - started

    def grown(appends: int, **options: int) -> Path:
        linserve.train(pl.concat(table() for _ in range(5)), target="y", store=(store := run.new_folder()))
        for _ in range(appends):
            append(store, **options)
        return store

    few, many = (12, 30) if run.quick else (EARLY, APPENDS)
    for kept, options in (("every version", {}), (f"{KEPT} versions", {"keep_versions": KEPT})):
        stores = {"early": grown(few, **options), "late": grown(many, **options)}
        size = sum(path.stat().st_size for path in stores["late"].rglob("*") if path.is_file())
        card = {age: len(msgspec.json.encode(linserve.Store(store).card("default"))) for age, store in stores.items()}
        seconds = interleave({age: partial(append, store, **options) for age, store in stores.items()}, 7 * run.rounds)
        growth = seconds["late"] / seconds["early"]
        yield Result(
            f"Append number {many:,}, keeping {kept}",
            duration(seconds["late"]),
            f"number {few} {duration(seconds['early'])}",
            times(growth),
            f"at most {MOST_GROWTH}x, in time and card size",
            max(growth, card["late"] / card["early"]) <= MOST_GROWTH,
            [f"card {card['late']:,} bytes beside {card['early']:,}", f"store {megabytes(size)}"],
        )


ROWS = {"append": late_beside_early}
