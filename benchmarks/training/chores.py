"""Training from a workbook, `evaluate`, `compare` and `report`, from launch to exit."""

import io
import sys
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import openpyxl
import orjson
import polars as pl
from openpyxl.utils import get_column_letter

from benchmarks.harness.problems import Problem
from benchmarks.harness.processes import LINSERVE, PROGRAMS, complete
from benchmarks.harness.results import Result, duration, versus
from benchmarks.harness.run import OURS, Failed, Run, agree, interleave

PROBLEM, IN_WORKBOOK = Problem(20), Problem(5)
SCRIPT = [sys.executable, PROGRAMS / "chores.py"]
PEER = "pandas script"
TARGET = 1.5
SHEET = "xl/worksheets/sheet1.xml"
TRAIN = ["--target", "y", "--test-size", 0, "--promote", "always"]


def workbook(run: Run) -> Iterator[Result]:
    folder, rows = run.new_folder(), run.rows(200_000)
    path = _write_workbook(IN_WORKBOOK.table(rows), folder / "data.xlsx")
    work = f"From a workbook of {rows:,} x {IN_WORKBOOK.inputs + 1} to a stored model"
    # pandas takes so long to read it that there is one round.
    yield _race(work, folder, ["train", path, *TRAIN], ["workbook", path], _intercept, rounds=1)


def evaluate(run: Run) -> Iterator[Result]:
    folder, path, size = run.once(_two_models)
    ours, peer = ["evaluate", "a", path], ["evaluate", path]
    yield _race(f"`evaluate` on {size}", folder, ours, peer, lambda reply: reply["metrics"]["rmse"], run.rounds)


def compare(run: Run) -> Iterator[Result]:
    folder, path, size = run.once(_two_models)
    yield _race(f"`compare` on {size}", folder, ["compare", "a", "b", path], ["compare", path], _rmse_gap, run.rounds)


def report(run: Run) -> Iterator[Result]:
    """No short script makes such a page, so this has no peer."""
    folder = run.once(_two_models)[0]
    seconds = median(complete([LINSERVE, "report", "a"], folder).seconds for _ in range(run.rounds))
    yield Result(f"`report` of a model with {PROBLEM.inputs} inputs", duration(seconds))


def _intercept(card: Any) -> float:
    return card["coefficients"][0]["estimate"]


def _rmse_gap(reply: Any) -> float:
    return next(each["difference"] for each in reply["metrics"] if each["metric"] == "rmse")


def _race(work: str, folder: Path, ours: list, peer: list, figure: Callable[[Any], float], rounds: int) -> Result:
    """`figure` finds in our reply the one that the script prints."""
    replies = {}

    def measure(name: str, command: list) -> float:
        seconds = complete(command, folder).seconds
        replies[name] = orjson.loads((folder / "output").read_bytes())
        return seconds

    commands = {OURS: [LINSERVE, *ours, "--json"], PEER: [*SCRIPT, *peer]}
    costs = interleave({name: partial(measure, name, command) for name, command in commands.items()}, rounds, [PEER])
    if not agree(figure(replies[OURS]), replies[PEER], 1e-7):
        raise Failed(f"the {PEER} and {OURS} give different answers")
    return versus(work, costs, duration, TARGET)


def _two_models(run: Run) -> tuple[Path, Path, str]:
    """A folder in which each contender has the models a and b, a file of other rows, and its size in words."""
    folder, rows = run.new_folder(), run.rows(500_000)
    PROBLEM.table(5_000, seed=0).write_csv(training := folder / "training.csv")
    complete([*SCRIPT, "fit", training], folder)
    for more in (["--name", "a"], ["--name", "b", "--exclude", f"x{PROBLEM.inputs}"]):
        complete([LINSERVE, "train", training, *TRAIN, *more], folder)
    return folder, PROBLEM.write_csv(folder / "data.csv", rows), f"a CSV file of {rows:,} x {PROBLEM.inputs + 1}"


def _write_workbook(table: pl.DataFrame, path: Path) -> Path:
    """openpyxl writes the header. It would take longer over the rows than the benchmark does, so they are put in."""
    book = openpyxl.Workbook()
    book.active.append(table.columns)
    book.save(empty := io.BytesIO())
    row = pl.int_range(2, pl.len() + 2)
    letters = [get_column_letter(number) for number in range(1, table.width + 1)]
    cells = (
        pl.format(f'<c r="{at}{{}}"><v>{{}}</v></c>', row, name)
        for at, name in zip(letters, table.columns, strict=True)
    )
    body = "".join(table.select(pl.format('<row r="{}">{}</row>', row, pl.concat_str(cells))).to_series())
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in source.namelist():
            text = source.read(name).decode()
            if name == SHEET:
                text = text.replace(f':{letters[-1]}1"', f':{letters[-1]}{table.height + 1}"')
                text = text.replace("</sheetData>", f"{body}</sheetData>")
            archive.writestr(name, text)
    return path


ROWS = {
    "command-workbook": workbook,
    "command-evaluate": evaluate,
    "command-compare": compare,
    "command-report": report,
}
