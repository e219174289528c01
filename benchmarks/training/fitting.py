"""Time to fit arrays, frames and files in a warm process, beside other libraries. Everyone may use every core."""

import json
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from subprocess import PIPE

import numpy as np
import polars as pl

import linserve
from benchmarks.harness.problems import Problem
from benchmarks.harness.processes import PROGRAMS, crashed, running, tools
from benchmarks.harness.results import Result, duration, times, versus
from benchmarks.harness.run import OURS, Failed, Run, Unavailable, agree, interleave
from benchmarks.training.fits import FITS, TALL, Contender, Fit, Settings

DEFAULT = "default"
NOTHING_HELD_OUT = {"test_size": 0}
# Once a peer has the answer, another's trial fit is stopped after this many seconds, or twice the first one's time.
PATIENCE, LONGEST = 10, 300
# BLAS threads spin for a while after their work, and would take a core from the next contender.
PAUSE = 0.3
WRITERS = {"csv": pl.DataFrame.write_csv, "json": pl.DataFrame.write_json, "jsonl": pl.DataFrame.write_ndjson}


class Fitter:
    """The process in which one library fits. It is started again after a crash or a stop."""

    def __init__(self, run: Run, name: str) -> None:
        environment = {OURS: None, "polars_ols": "polars-ols"}.get(name, "fitting")
        self._name = name
        self._python = run.once(tools, environment) / "python" if environment else sys.executable
        self._folder = run.new_folder()
        self._stack = run.stack.enter_context(ExitStack())
        self._process = None

    def fit(self, settings: Settings, data: Path, repeats: int = 1, patience: float = LONGEST) -> list:
        """The seconds for one fit, and its scores for the first rows."""
        if self._process is None or self._process.poll() is not None:
            command = [self._python, PROGRAMS / "fitters.py"]
            self._process = self._stack.enter_context(
                running(command, self._folder, stdin=PIPE, stdout=PIPE, text=True)
            )
        print(json.dumps([self._name, settings, str(data), repeats]), file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], patience)[0]:
            self._stack.close()
            raise Unavailable(f"was stopped after {patience:.0f} s")
        if not (reply := self._process.stdout.readline()):
            self._stack.close()
            raise crashed(self._folder)
        return json.loads(reply)


def compare(case: Fit, run: Run) -> Iterator[Result]:
    # With few rows to a level, some level would separate the classes.
    rows = run.rows(case.rows, fewest=max(case.fewest_rows, 50 * sum(case.problem.levels)))
    data = run.once(_saved, case.problem, rows, case.ours.settings.get("form"))
    exact = (case.ours.settings if case.exact is None else case.exact) | NOTHING_HELD_OUT
    expected = run.once(Fitter, OURS).fit(exact, data)[1]
    tuned = partial(_tuned, run, data, lambda scores: agree(scores, expected, case.tolerance))

    ours, _ = tuned(case.ours._replace(settings=case.ours.settings | NOTHING_HELD_OUT))
    entries = {OURS: (OURS, ours), DEFAULT: (OURS, ours | {"test_size": None})}
    notes, patience = [], LONGEST
    for name, peer in case.peers.items():
        try:
            settings, seconds = tuned(peer, patience)
        except Unavailable as error:
            notes.append(f"{name} {error}")
        else:
            entries[name] = (peer.fitter, settings)
            patience = min(patience, max(PATIENCE, 2 * seconds))

    def measure(fitter: str, settings: Settings) -> float:
        time.sleep(0 if run.quick else PAUSE)
        return run.once(Fitter, fitter).fit(settings, data, case.repeats)[0]

    measures = {name: partial(measure, *entry) for name, entry in entries.items()}
    costs = interleave(measures, run.rounds, entries.keys() & case.peers.keys())
    notes.append(f"linserve with its default hold-out {duration(costs.pop(DEFAULT))}")
    work = f"{case.work}, {rows:,} x {case.problem.inputs + len(case.problem.levels):,}"
    yield versus(work, costs, duration, case.target, notes)


def _tuned(
    run: Run, data: Path, is_right: Callable[[list], bool], contender: Contender, patience: float = LONGEST
) -> tuple[Settings, float]:
    """The least effort that reaches the answer, and the seconds that it took."""
    for effort in contender.efforts:
        seconds, scores = run.once(Fitter, contender.fitter).fit(contender.settings | effort, data, 1, patience)
        if is_right(scores):
            return contender.settings | effort, seconds
    if contender.fitter == OURS:
        raise Failed(f"{OURS} did not reach its own exact answer")
    raise Unavailable("did not reach the same answer")


def _saved(run: Run, problem: Problem, rows: int, form: str | None) -> Path:
    """The arrays, with a file of the same rows beside them if `form` is a format."""
    X, codes, y = problem.arrays(rows)
    np.savez(path := run.new_folder() / "data.npz", X=X, codes=codes, y=y)
    if form in WRITERS:
        WRITERS[form](problem.table(rows), path.with_suffix(f".{form}"))
    return path


def beside_memory(run: Run) -> Iterator[Result]:
    X, _, y = TALL.arrays(run.rows(1_000_000))
    ones = np.ones(X.shape[1])
    works = {OURS: lambda: linserve.train(X=X, y=y, **NOTHING_HELD_OUT), "pass": lambda: X @ ones}
    works[OURS]()
    ours, one_pass = interleave({name: partial(_seconds, work) for name, work in works.items()}, run.rounds).values()
    work = f"Least squares, {len(X):,} x {X.shape[1]}, beside one pass over its memory"
    yield Result(work, duration(ours), duration(one_pass), times(one_pass / ours))


def _seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


ROWS = {name: partial(compare, case) for name, case in FITS.items()} | {"limit-memory": beside_memory}
