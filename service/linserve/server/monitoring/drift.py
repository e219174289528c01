"""Each version's recent inputs and predictions against its training sample.

A request only offers its rows to a sampler. In the background, samples become bin counts in one file per version,
which all workers add to. No live value is ever written down.
"""

import fcntl
import os
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from linserve.arrays import Matrix
from linserve.errors import LinserveError
from linserve.server.models.cache import Identity, LoadedModel
from linserve.server.monitoring.baseline import Baseline
from linserve.server.monitoring.sampling import FEWEST_ROWS, MOST_ROWS, Sampler
from linserve.server.monitoring.stability import refusal_index
from linserve.server.processes.run_folder import restore
from linserve.store import Store
from linserve.terms.names import fold

MIN_ROWS = 500
# An input with this many refusals has an index even under MIN_ROWS, as when every request is refused.
MIN_REFUSALS = 10
PREDICTION = "(prediction)"
# The window moves on in this many steps.
STEPS = 6
# Seconds of CPU for one flush. With very many models in use, the rest wait for the next and go on sampling.
FLUSH_BUDGET = 0.1
# While more versions than this wait for a flush, each further one keeps a small sample.
MOST_FULL_SAMPLES = 32


class RecentRequests(Sampler):
    """What this process has seen of one version since its last flush. `refused` counts requests by input."""

    def __init__(self, inputs: int, expected_rows: int, most_rows: int) -> None:
        super().__init__(inputs, expected_rows, most_rows)
        self.since = time.monotonic()
        self.requests = 0
        self.refused: Counter[str] = Counter()


class Step(msgspec.Struct):
    """One part of the window. `counts` estimate those of all `sampled_from` rows from a weighted sample of them.

    `squares` sums the sampled rows' squared weights.
    """

    number: int
    rows: int = 0
    requests: int = 0
    refused: dict[str, int] = {}
    sampled_from: int = 0
    squares: float = 0
    counts: bytes = b""


class Window(msgspec.Struct):
    """A version's file. `has_looked` says whether the store has been asked for a training sample, which it may lack."""

    inputs: list[str]
    has_looked: bool = False
    baseline: Baseline | None = None
    steps: list[Step] = []


class VersionDrift(NamedTuple):
    """One version's drift.

    `requests` were answered, with `rows` in all, or else `refused` for an input's value.

    `indexes` has each input and the prediction. Under MIN_ROWS, or with no training sample, it has only the inputs
    with MIN_REFUSALS. For the `time_inputs`, later values are ignored.
    """

    identity: Identity
    rows: int
    requests: int
    refused: dict[str, int]
    indexes: dict[str, float]
    time_inputs: list[str]


class Drift:
    def __init__(self, store: Store, run_dir: Path, window: float) -> None:
        self._store = store
        self._run_dir = run_dir
        self._window = window
        self._traffic: dict[LoadedModel, RecentRequests] = {}
        # The rows of each version in the last flush, from which its next sample's rate is set.
        self._expected_rows: dict[Identity, int] = {}
        self._sampling = threading.Lock()
        self._swept = 0

    def observe(self, loaded: LoadedModel, cells: Matrix, scores: Matrix) -> None:
        """Count an answered request."""
        count, traffic = len(cells), self._traffic.get(loaded)
        # Most requests are only counted, without the lock. At worst a flush then misses one of them.
        if traffic is not None and traffic.rows + count <= traffic.next:
            traffic.rows += count
            traffic.requests += 1
            return
        with self._sampling:
            traffic = self._traffic_of(loaded)
            traffic.offer(cells, scores)
            traffic.requests += 1

    def count_refusal(self, loaded: LoadedModel, column: str | None) -> None:
        """Count a refused request against the input that its error names, if it names one."""
        names = [each.name for each in loaded.model.card.inputs]
        if column is not None and column not in names:
            column = next((name for name in names if fold(name) == fold(column)), None)
        if column is not None:
            with self._sampling:
                traffic = self._traffic_of(loaded)
                traffic.refused[column] += 1
                traffic.requests += 1

    def flush(self) -> None:
        """Add this process's samples to the shared counts. The busiest and longest waiting versions go first."""
        now, deadline = time.monotonic(), time.thread_time() + FLUSH_BUDGET
        waiting = self._traffic.copy()
        flushed = {}
        for loaded in sorted(waiting, key=lambda key: (waiting[key].since - now) * waiting[key].requests):
            flushed[loaded.identity] = self._flush(loaded)
            if time.thread_time() > deadline:
                break
        self._expected_rows = flushed
        if self._swept != self._step():
            self._swept = self._step()
            self._remove_old_files()

    def measure(self, loaded: LoadedModel) -> VersionDrift:
        self._flush(loaded)
        return self._measure(loaded.identity, self._read(loaded.identity) or Window([]))

    def measures(self, identities: Iterable[Identity]) -> Iterator[VersionDrift]:
        """One for each of these versions that has been asked to predict lately."""
        windows = ((identity, self._read(identity)) for identity in sorted(identities))
        return (self._measure(identity, window) for identity, window in windows if window)

    def _traffic_of(self, loaded: LoadedModel) -> RecentRequests:
        if loaded not in self._traffic:
            most_rows = MOST_ROWS if len(self._traffic) < MOST_FULL_SAMPLES else FEWEST_ROWS
            expected_rows = self._expected_rows.get(loaded.identity, 0)
            self._traffic[loaded] = RecentRequests(len(loaded.model.card.inputs), expected_rows, most_rows)
        return self._traffic[loaded]

    def _flush(self, loaded: LoadedModel) -> int:
        """Returns the number of rows. Without the disk they are dropped, a fault that is reported elsewhere."""
        with self._sampling:
            traffic = self._traffic.pop(loaded, None)
        if traffic is None:
            return 0
        with suppress(LinserveError, OSError):
            if not self._add(loaded, traffic, None):
                self._add(loaded, traffic, self._new_window(loaded))
        return traffic.rows

    def _add(self, loaded: LoadedModel, traffic: RecentRequests, new: Window | None) -> bool:
        """Add to the version's file. If that needs a `new` window and none is given, do nothing and say so."""
        if new:
            restore(self._run_dir)
        with suppress(FileNotFoundError), _locked(self._path(loaded.identity), create=new is not None) as file:
            window = _decoded(file.read())
            if window is None or not window.has_looked:
                if new is None:
                    return False
                window = msgspec.structs.replace(new, steps=window.steps if window else [])
            window.steps = self._recent(window.steps)
            if not window.steps or window.steps[-1].number < self._step():
                window.steps.append(Step(self._step()))
            _add_to_step(window.steps[-1], loaded, traffic, window.baseline)
            file.truncate(os.pwrite(file.fileno(), msgspec.msgpack.encode(window), 0))
            return True
        return False

    def _new_window(self, loaded: LoadedModel) -> Window:
        """It reads the store, so no lock is held meanwhile. In an outage, rows are counted but not binned."""
        window = Window([column.name for column in loaded.model.card.inputs])
        with suppress(LinserveError):
            sample = self._store.sample(loaded.identity.reference)
            window.baseline, window.has_looked = Baseline.of(loaded.model, sample) if sample else None, True
        return window

    def _read(self, identity: Identity) -> Window | None:
        with suppress(OSError), _locked(self._path(identity), create=False) as file:
            return _decoded(file.read())
        return None

    def _measure(self, identity: Identity, window: Window) -> VersionDrift:
        steps = self._recent(window.steps)
        rows, requests = sum(step.rows for step in steps), sum(step.requests for step in steps)
        refused: Counter[str] = Counter()
        for step in steps:
            refused.update(step.refused)
        indexes: dict[str, float] = {}
        time_inputs = []
        sampled = [step for step in steps if step.counts]
        if window.baseline and sampled and rows + refused.total() >= MIN_ROWS:
            # Kish's effective size: as much as this many equally weighted rows would tell.
            effective = sum(step.sampled_from for step in sampled) ** 2 / sum(step.squares for step in sampled)
            counts = np.frombuffer(b"".join(step.counts for step in sampled)).reshape(len(sampled), -1).sum(axis=0)
            figures, held_still = window.baseline.compare(counts, effective)
            indexes = dict(zip([*window.inputs, PREDICTION], figures.tolist(), strict=True))
            time_inputs = [window.inputs[position] for position in held_still]
        for name, count in refused.items():
            if name in indexes or count >= MIN_REFUSALS:
                indexes[name] = indexes.get(name, 0.0) + refusal_index(count, requests)
        return VersionDrift(identity, rows, requests, dict(refused), indexes, time_inputs)

    def _remove_old_files(self) -> None:
        for path in self._run_dir.glob("drift-*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - 2 * self._window:
                    path.unlink()

    def _step(self) -> int:
        return int(time.monotonic() * STEPS / self._window)

    def _recent(self, steps: list[Step]) -> list[Step]:
        oldest = self._step() - STEPS
        return [step for step in steps if step.number > oldest]

    def _path(self, identity: Identity) -> str:
        return f"{self._run_dir}/drift-{identity.reference}-{identity.origin}.counts"


def _add_to_step(step: Step, loaded: LoadedModel, traffic: RecentRequests, baseline: Baseline | None) -> None:
    step.rows += traffic.rows
    step.requests += traffic.requests
    for name, count in traffic.refused.items():
        step.refused[name] = step.refused.get(name, 0) + count
    if baseline and traffic.kept:
        weight = traffic.rows / traffic.kept
        counts = weight * baseline.count(loaded.model, *traffic.sample())
        step.counts = (counts + np.frombuffer(step.counts) if step.counts else counts).tobytes()
        step.sampled_from += traffic.rows
        step.squares += weight * traffic.rows


@contextmanager
def _locked(path: str, create: bool) -> Iterator[BinaryIO]:
    with os.fdopen(os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o600), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file


def _decoded(content: bytes) -> Window | None:
    """None for a file that is new, or was cut short by a full disk or a kill."""
    with suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(content, type=Window)
    return None
