"""Training on files of ten times the rows: peak memory, and how the time grows. It needs 6 GB of temporary disk."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.harness.problems import Problem
from benchmarks.harness.processes import LINSERVE, Usage, complete
from benchmarks.harness.results import Result, duration, megabytes, times
from benchmarks.harness.run import Failed, Run, agree

SIZES = (2_000_000, 20_000_000)
INPUTS = 20
MOST_BYTES, MOST_BYTES_WITH_CURVES, MOST_GROWTH = 1e9, 1.5e9, 11
# Each target, by whether it has two classes, and the fits to it.
FITS = {False: {"linear": "Least squares", "lasso": "Cross-validated lasso"}, True: {"logistic": "Logistic"}}


def scale(kind: str, run: Run) -> Iterator[Result]:
    few, many = map(run.rows, SIZES)
    for two_classes, fits in FITS.items():
        problem = Problem(INPUTS, two_classes=two_classes)
        with TemporaryDirectory(dir=run.folder) as folder:
            paths = [_write(problem, Path(folder, f"{rows}.{kind.lower()}"), rows) for rows in (few, many)]
            for algorithm, label in fits.items():
                small, large = _train(problem, algorithm, paths[0], few), _train(problem, algorithm, paths[1], many)
                yield from _results(f"{label}, {many:,} x {INPUTS} from {kind}", small, large)


def curves(run: Run) -> Iterator[Result]:
    problem, sizes, usages = Problem(INPUTS, curved=True), list(map(run.rows, SIZES)), []
    for rows in sizes:
        with TemporaryDirectory(dir=run.folder) as folder:
            path = _write(problem, Path(folder, "rows.parquet"), rows)
            usages.append(complete([LINSERVE, "train", path, "--target", "y", "--curves", "--json"], path.parent))
            card = json.loads((path.parent / "output").read_text())
        # The noise alone has an RMSE of 1, and straight lines leave over 2.
        if card["rows"]["used"] != rows or card["metrics"]["test"]["rmse"] > 1.2:
            raise Failed(f"curves on {rows:,} rows did not recover the true shapes from every row")
    yield from _results(f"Curves, {sizes[1]:,} x {INPUTS} from Parquet", *usages, MOST_BYTES_WITH_CURVES)


def _write(problem: Problem, path: Path, rows: int) -> Path:
    text = problem.write_csv(path.with_suffix(".csv"), rows)
    if text != path:
        pl.scan_csv(text).sink_parquet(path)
        text.unlink()
    return path


def _train(problem: Problem, algorithm: str, path: Path, rows: int) -> Usage:
    command = [LINSERVE, "train", path, "--target", "y", "--algorithm", algorithm, "--promote", "always", "--json"]
    usage = complete(command, path.parent)
    card = json.loads((path.parent / "output").read_text())
    weights = [coefficient["estimate"] for coefficient in card["coefficients"][1:]]
    # This is several times the sampling error, and leaves room for the lasso's shrinkage.
    if card["rows"]["used"] != rows or not agree(weights, problem.weights, max(0.1, 100 / rows**0.5)):
        raise Failed(f"{algorithm} on {path.name} did not recover the true weights from every row")
    return usage


def _results(work: str, small: Usage, large: Usage, most_bytes: float = MOST_BYTES) -> Iterator[Result]:
    growth, tenth = large.seconds / small.seconds, "for a tenth of the rows"
    time, beside = duration(large.seconds), f"{duration(small.seconds)} {tenth}"
    yield Result(work, time, beside, times(growth), f"at most {MOST_GROWTH}x", growth <= MOST_GROWTH)
    peak, beside = megabytes(large.peak_bytes), f"{megabytes(small.peak_bytes)} {tenth}"
    yield Result(
        f"{work}: peak memory", peak, beside, "", f"under {megabytes(most_bytes)}", large.peak_bytes < most_bytes
    )


ROWS = {f"scale-{kind.lower()}": partial(scale, kind) for kind in ("CSV", "Parquet")} | {"scale-curves": curves}
