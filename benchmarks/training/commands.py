"""Whole commands from launch to exit, and a small /train."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import orjson
import polars as pl

from benchmarks.harness.problems import Problem
from benchmarks.harness.processes import LINSERVE, PROGRAMS, Usage, complete, tools
from benchmarks.harness.results import Result, duration, megabytes, versus
from benchmarks.harness.run import OURS, Failed, Run, Unavailable, agree, interleave
from benchmarks.harness.servers import serving
from benchmarks.harness.traffic import Request
from benchmarks.training import chores

PROBLEM = Problem(20)
ROWS_IN_200_MB = 1_290_000
SCRIPTS = {"pandas script (pyarrow reader)": "pyarrow", "pandas script": "c"}


def files(run: Run) -> Iterator[Result]:
    folder, notes = run.new_folder(), []
    sample = PROBLEM.write_csv(folder / "sample.csv", 1000)
    data = PROBLEM.write_csv(folder / "data.csv", run.rows(ROWS_IN_200_MB))
    names, expected = [OURS], _predictions(run, OURS, sample, folder)
    for name in SCRIPTS:
        try:
            if not agree(_predictions(run, name, sample, folder), expected, 1e-7):
                raise Failed(f"{name} and {OURS} give different answers")
            names.append(name)
        except Unavailable as error:
            notes.append(f"{name} {error}")

    size = megabytes(data.stat().st_size)
    default = complete([LINSERVE, "train", data, "--target", "y", "--name", "held-out"], folder)
    held_out = f"linserve with its default hold-out {duration(default.seconds)}, {megabytes(default.peak_bytes)}"
    # pandas takes so long to write the file that scoring gets one round.
    for action, work, target, rounds, more in [
        ("train", f"From a {size} CSV file to a stored model", 2.5, run.rounds, [held_out]),
        ("predict", f"Scoring a {size} CSV file", 2, 1, []),
    ]:
        measures = {name: partial(complete, _command(run, name, action, data), folder) for name in names}
        usages: dict[str, Usage] = interleave(measures, rounds, names[1:], lambda usage: usage.seconds)
        yield versus(work, {name: usage.seconds for name, usage in usages.items()}, duration, target, notes + more)
        yield versus(f"{work}: peak memory", {name: usage.peak_bytes for name, usage in usages.items()}, megabytes, 2)
    data.unlink()


def _command(run: Run, name: str, action: str, data: Path) -> list[Any]:
    if name != OURS:
        return [run.once(tools, "fitting") / "python", PROGRAMS / "script.py", action, SCRIPTS[name], data]
    if action == "train":
        return [LINSERVE, "train", data, "--target", "y", "--test-size", 0, "--promote", "always"]
    return [LINSERVE, "predict", "default", data, "--output", "scored.csv"]


def _predictions(run: Run, name: str, data: Path, folder: Path) -> pl.Series:
    for action in ("train", "predict"):
        complete(_command(run, name, action, data), folder)
    predictions = pl.read_csv(folder / "scored.csv")["prediction"]
    (folder / "scored.csv").unlink()
    return predictions


def help_text(run: Run) -> Iterator[Result]:
    folder = run.new_folder()
    yield _within("`linserve --help`", median(complete([LINSERVE, "--help"], folder).seconds for _ in range(5)), 0.3)


def small_train(run: Run) -> Iterator[Result]:
    request = Request("/train", orjson.dumps({"target": "y", "data": Problem(5).table(100).to_dicts()}))
    taken = []
    with serving(run, OURS) as server:
        for _ in range(3 + 5 * run.rounds):
            started = time.perf_counter()
            reply = server.ask(request)
            taken.append(time.perf_counter() - started)
    if "coefficients" not in orjson.loads(reply):
        raise Failed("/train answered with a job, not a model")
    yield _within("`/train` of 100 x 5 on a warm server", median(taken[3:]), 0.1)


def _within(work: str, seconds: float, limit: float) -> Result:
    return Result(work, duration(seconds), target=f"under {duration(limit)}", met=seconds < limit)


ROWS = {"command-files": files, "command-help": help_text, "small-train": small_train} | chores.ROWS
