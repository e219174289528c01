"""Each version's recent inputs and predictions against its training sample.

A request only offers its rows to a sampler. In the background, samples become bin counts in one file per version,
which all workers add to. No live value is ever written down.
"""

import fcntl
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from linserve.errors import LinserveError
from linserve.model import Model
from linserve.model.parts import Sample
from linserve.server.models.cache import Identity, Loaded
from linserve.server.monitoring.sampling import Sampler
from linserve.server.monitoring.stability import BINS, edges_of, histogram, seen_once, stability_index
from linserve.store import Store
from linserve.terms.inputs import Matrix

MIN_ROWS = 500
PREDICTION = "(prediction)"
# The window moves on in this many steps.
STEPS = 6
# With very many models in use, the rest wait for the next flush and go on sampling.
FLUSHING_TURN = 0.02


class Baseline(msgspec.Struct):
    """A version's training histogram. Its edges derive from training rows, so they never leave the server.

    `dates` has the earliest and the middle training value of each date input, by position.
    """

    features: list[str]
    dates: dict[int, tuple[float, float]]
    edges: list[list[float]]
    counts: list[list[float]]
    once: list[list[float]]


class Step(msgspec.Struct):
    """`counts` estimate the histogram of all `rows`; `squares` sums the squared weights of the sampled ones."""

    number: int
    rows: int
    squares: float
    counts: bytes


class Record(msgspec.Struct):
    identity: Identity
    baseline: Baseline | None
    steps: list[Step]


class Measure(NamedTuple):
    """`indexes` has each input and the prediction. It is empty under MIN_ROWS, or with no training sample."""

    identity: Identity
    rows: int
    indexes: dict[str, float]


class Drift:
    def __init__(self, store: Store, run_dir: Path, window: float) -> None:
        self._store = store
        self._run_dir = run_dir
        self._window = window
        self._samplers: dict[Loaded, Sampler] = {}
        self._sampling = threading.Lock()
        self._swept = 0

    def observe(self, loaded: Loaded, cells: Matrix, scores: Matrix) -> None:
        count, sampler = len(cells), self._samplers.get(loaded)
        # Most requests are only counted, without the lock. At worst a flush then misses one of them.
        if sampler is not None and sampler.rows + count <= sampler.next:
            sampler.rows += count
            return
        with self._sampling:
            sampler = self._samplers.get(loaded)
            if sampler is None:
                sampler = self._samplers[loaded] = Sampler(cells.shape[1])
            sampler.offer(cells, scores)

    def flush(self) -> None:
        """Add this process's samples to the shared counts, longest waiting first."""
        deadline = time.monotonic() + FLUSHING_TURN
        for loaded in list(self._samplers):
            self._flush(loaded)
            if time.monotonic() > deadline:
                break
        if self._swept != self._step():
            self._swept = self._step()
            self._sweep()

    def measure(self, loaded: Loaded) -> Measure:
        self._flush(loaded)
        return self._measure(_read(self._path(loaded.identity)) or Record(loaded.identity, None, []))

    def measures(self, identities: Iterable[Identity]) -> Iterator[Measure]:
        """One for each of these versions that has predicted lately."""
        records = (_read(self._path(identity)) for identity in sorted(identities))
        return (self._measure(record) for record in records if record)

    def _flush(self, loaded: Loaded) -> None:
        with self._sampling:
            sampler = self._samplers.pop(loaded, None)
            if sampler is None or not sampler.kept:
                return
            self._samplers[loaded] = Sampler(len(loaded.model.card.inputs), expected_rows=sampler.rows)
        path = self._path(loaded.identity)
        # Without the store or the disk, a sample is dropped: both faults are reported elsewhere.
        with suppress(LinserveError, OSError):
            record = _read(path) or Record(loaded.identity, self._baseline(loaded), [])
            step = self._counted(loaded.model, sampler, record.baseline)
            with (self._run_dir / "drift.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                record = _read(path) or record
                record.steps = _added(self._recent(record.steps), step)
                path.with_suffix(".new").write_bytes(msgspec.msgpack.encode(record))
                path.with_suffix(".new").replace(path)

    def _baseline(self, loaded: Loaded) -> Baseline | None:
        sample = self._store.sample(loaded.identity.reference)
        return _baseline_of(loaded.model, sample) if sample else None

    def _counted(self, model: Model, sampler: Sampler, baseline: Baseline | None) -> Step:
        weight, counts = sampler.rows / sampler.kept, np.empty(0)
        if baseline:
            cells, scores = sampler.sample()
            values = _timeless(model, cells, baseline.dates) if baseline.dates else _features(cells, scores)
            counts = weight * histogram(values, np.array(baseline.edges))
        return Step(self._step(), sampler.rows, weight * sampler.rows, counts.tobytes())

    def _measure(self, record: Record) -> Measure:
        steps, baseline = self._recent(record.steps), record.baseline
        rows = sum(step.rows for step in steps)
        if rows < MIN_ROWS or baseline is None:
            return Measure(record.identity, rows, {})
        live = np.sum([np.frombuffer(step.counts) for step in steps], axis=0).reshape(-1, BINS)
        # Kish's effective size: as much as this many equally weighted rows would tell.
        effective = rows**2 / sum(step.squares for step in steps)
        indexes = stability_index(np.array(baseline.counts), live, effective, np.array(baseline.once))
        return Measure(record.identity, rows, dict(zip(baseline.features, indexes.tolist(), strict=True)))

    def _sweep(self) -> None:
        for path in self._run_dir.glob("drift-*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - 2 * self._window:
                    path.unlink()

    def _step(self) -> int:
        return int(time.monotonic() * STEPS / self._window)

    def _recent(self, steps: list[Step]) -> list[Step]:
        return [step for step in steps if step.number > self._step() - STEPS]

    def _path(self, identity: Identity) -> Path:
        return self._run_dir / f"drift-{identity.reference}-{identity.origin}.counts"


def _baseline_of(model: Model, sample: Sample) -> Baseline:
    inputs = model.card.inputs
    cells = np.empty((len(sample.row), len(inputs)))
    for position, column in enumerate(inputs):
        cells[:, position] = sample.columns[column.name]
    if model.card.options.get("test_data") and not sample.held_out.all():
        cells = cells[~sample.held_out]
    known = {at: cells[np.isfinite(cells[:, at]), at] for at, column in enumerate(inputs) if column.type == "date"}
    dates = {at: (float(days.min()), float(np.median(days))) for at, days in known.items() if len(days)}
    # Scored afresh even without dates, since the sample's held-out rows carry another fit's scores.
    values = _timeless(model, cells, dates)
    edges = np.array([edges_of(feature) for feature in values.T])
    once = np.zeros((len(edges), BINS))
    for position in (position for position, column in enumerate(inputs) if column.levels):
        once[position] = seen_once(cells[:, position], edges[position])
    names = [*(column.name for column in inputs), PREDICTION]
    return Baseline(names, dates, edges.tolist(), histogram(values, edges).tolist(), once.tolist())


def _timeless(model: Model, cells: Matrix, dates: dict[int, tuple[float, float]]) -> Matrix:
    """The features with the clock stopped, since time passing is not drift. A gap or too early a date still shows."""
    cells = cells.copy()
    for position, (earliest, middle) in dates.items():
        cells[cells[:, position] >= earliest, position] = middle
    return _features(cells, model.predictor.scores(cells))


def _features(cells: Matrix, scores: Matrix) -> Matrix:
    """The inputs, then the prediction: the score, or with several the class that wins."""
    return np.column_stack([cells, scores[:, 0] if scores.shape[1] == 1 else scores.argmax(axis=1)])


def _added(steps: list[Step], new: Step) -> list[Step]:
    if not steps or steps[-1].number < new.number:
        return [*steps, new]
    last = steps[-1]
    counts = np.frombuffer(last.counts) + np.frombuffer(new.counts)
    return [*steps[:-1], Step(last.number, last.rows + new.rows, last.squares + new.squares, counts.tobytes())]


def _read(path: Path) -> Record | None:
    with suppress(OSError):
        return msgspec.msgpack.decode(path.read_bytes(), type=Record)
    return None
