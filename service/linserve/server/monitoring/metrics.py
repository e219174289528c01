"""What the server counts as it works. `scrape` turns the counts into Prometheus's format."""

import threading
from array import array
from bisect import bisect_left
from collections import defaultdict
from pathlib import Path
from time import monotonic

import numpy as np

from linserve.arrays import Vector
from linserve.server import logs
from linserve.server.monitoring.label_slots import GENERATION, LAST_USED, LabelSlot, LabelSlots, Lease
from linserve.server.monitoring.shared_counters import Key, Numbers, SharedCounters

REQUESTS = "linserve_request_duration_seconds"
PREDICT_SECONDS = "linserve_predict_duration_seconds"
PREDICTIONS = "linserve_predictions_total"
PREDICT_ERRORS = "linserve_predict_errors_total"
TRAIN_SECONDS = "linserve_train_duration_seconds"
TRAIN_JOBS = "linserve_train_jobs_total"
LOAD_FAILURES = "linserve_model_load_failures_total"
LOG_DROPS = "linserve_log_lines_dropped_total"

# The label of all models that have no slot. No model can have this name.
OTHER = "(other)"
# Seconds after which such a model asks for a slot again.
RETRY = 30
# Their lease. Its generations never match its shared numbers, so that they do ask again.
_NO_LEASE = Lease(LabelSlot("other", 1), LabelSlot("other.0", 1), memoryview(array("d", [0, 0, 0])))
# In a counter's key, this stands before the name of a slot.
BY_SLOT = "(slot)"

Series = dict[Key, Vector]

# A histogram's numbers are a count for each bucket, one for anything slower, and then the sum.
BUCKETS = (
    *(25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5),
    *(1.0, 2.5, 5.0, 10.0, 30.0, 60.0),
)
TRAIN_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 60.0, 300.0, 900.0, 1800.0, 3600.0)
METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS", "PATCH")


def observe(histogram: Numbers, seconds: float, buckets: tuple[float, ...] = BUCKETS) -> None:
    histogram[bisect_left(buckets, seconds)] += 1
    histogram[-1] += seconds


class ServerMetrics:
    """A server's Prometheus metrics.

    Labels come from route templates, stored models and error codes, never from a caller's text.
    """

    def __init__(self, run_dir: Path, models: int) -> None:
        self.counters = SharedCounters(run_dir)
        self.slots = LabelSlots(run_dir, models)
        self._resetting = threading.Lock()
        self._requests: dict[tuple[str, str, int], Numbers] = {}

    def start(self) -> None:
        """Call this in each serving process. It takes a first page now, in case the disk is full when it is needed."""
        _count_dropped_log_lines(self.counters)

    def request(self, route: str, method: str, status: int, seconds: float) -> None:
        key = (route, method if method in METHODS else "OTHER", status)
        histogram = self._requests.get(key)
        if histogram is None:
            histogram = self.counters.series((REQUESTS, route, key[1], str(status)), len(BUCKETS) + 2)
            self._requests[key] = histogram
        observe(histogram, seconds)

    def count(self, *key: str) -> None:
        self.counters.series(key, 1)[0] += 1

    def slot_series(self, metric: str, slot: LabelSlot, size: int, *labels: str) -> Numbers:
        """A slot's series. The generation that its counts belong to is stored as a first number, and only grows."""
        numbers = self.counters.series((metric, BY_SLOT, slot.name, *labels), 1 + size)
        with self._resetting:
            if numbers[0] < slot.generation:
                numbers[:] = memoryview(array("d", [slot.generation] + [0] * size))
        return numbers[1:]

    def totals(self) -> dict[str, Series]:
        """Each metric's series by their labels, added up over all processes."""
        slots = self.slots.labels() | {_NO_LEASE.model: (OTHER,), _NO_LEASE.version: (OTHER, "")}
        totals: dict[str, Series] = defaultdict(dict)
        for key, numbers in self.counters.read():
            labels = key[1:]
            if labels[:1] == (BY_SLOT,):
                if (slot := LabelSlot(labels[1], numbers[0])) not in slots:
                    continue
                labels, numbers = slots[slot] + labels[2:], numbers[1:]
            totals[key[0]][labels] = totals[key[0]].get(labels, 0) + np.array(numbers)
        return totals


class VersionMetrics:
    """The series of one version, looked up once so that counting a prediction is a few additions."""

    __slots__ = ("_generation", "_metrics", "_name", "_retry_at", "_rows", "_seconds", "_shared", "_slot", "_version")

    def __init__(self, metrics: ServerMetrics, name: str, version: int) -> None:
        self._metrics = metrics
        self._name = name
        self._version = version
        self._retry_at = 0.0
        self._look_up(0.0)

    def predicted(self, rows: int, started: float, now: float) -> None:
        if self._shared[GENERATION] != self._generation:
            self._look_up(now)
        self._shared[LAST_USED] = now
        observe(self._seconds, now - started)
        self._rows[0] += rows

    def failed(self, code: str, now: float) -> None:
        if self._shared[GENERATION] != self._generation:
            self._look_up(now)
        self._shared[LAST_USED] = now
        self._metrics.slot_series(PREDICT_ERRORS, self._slot, 1, code)[0] += 1

    def _look_up(self, now: float) -> None:
        if now < self._retry_at:
            return
        lease = self._metrics.slots.lease(self._name, self._version)
        if lease is None:
            lease, self._retry_at = _NO_LEASE, monotonic() + RETRY
        self._seconds = self._metrics.slot_series(PREDICT_SECONDS, lease.model, len(BUCKETS) + 2)
        self._rows = self._metrics.slot_series(PREDICTIONS, lease.version, 1)
        self._slot, self._shared, self._generation = lease.version, lease.shared, lease.version.generation


class TrainingMetrics:
    """The metrics of the process that sees jobs end."""

    def __init__(self, run_dir: Path) -> None:
        self._counters = SharedCounters(run_dir)
        _count_dropped_log_lines(self._counters)

    def record(self, status: str, algorithm: str | None = None, seconds: float | None = None) -> None:
        """Count a finished job and, given the algorithm that it fitted, how long it took."""
        self._counters.series((TRAIN_JOBS, status), 1)[0] += 1
        if algorithm is not None and seconds is not None:
            observe(self._counters.series((TRAIN_SECONDS, algorithm), len(TRAIN_BUCKETS) + 2), seconds, TRAIN_BUCKETS)


def _count_dropped_log_lines(counters: SharedCounters) -> None:
    dropped = counters.series((LOG_DROPS,), 1)

    def count(lines: int) -> None:
        dropped[0] += lines

    logs.count_drops(count)
