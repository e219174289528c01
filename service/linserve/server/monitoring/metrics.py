"""What the server counts as it works. `scrape` turns the counts into Prometheus's format."""

from bisect import bisect_left
from pathlib import Path

from linserve.server.monitoring.shared_counters import Key, Numbers, Tally

REQUESTS = "linserve_request_duration_seconds"
PREDICT_SECONDS = "linserve_predict_duration_seconds"
PREDICTIONS = "linserve_predictions_total"
PREDICT_ERRORS = "linserve_predict_errors_total"
TRAIN_SECONDS = "linserve_train_duration_seconds"
TRAIN_JOBS = "linserve_train_jobs_total"
LOAD_FAILURES = "linserve_model_load_failures_total"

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


class Metrics:
    """Labels come from route templates, stored models and error codes, never from a caller's text."""

    def __init__(self, run_dir: Path) -> None:
        self.tally = Tally(run_dir)
        self._requests: dict[tuple[str, str, int], Numbers] = {}

    def reserve(self) -> None:
        """Take this process's file and its first page now, in case the disk is full when they are needed."""
        self.histogram((REQUESTS, "/predict", "POST", "200"))

    def request(self, route: str, method: str, status: int, seconds: float) -> None:
        key = (route, method if method in METHODS else "OTHER", status)
        histogram = self._requests.get(key)
        if histogram is None:
            histogram = self._requests[key] = self.histogram((REQUESTS, route, key[1], str(status)))
        observe(histogram, seconds)

    def histogram(self, key: Key, buckets: tuple[float, ...] = BUCKETS) -> Numbers:
        return self.tally.series(key, len(buckets) + 2)

    def count(self, *key: str) -> None:
        self.tally.series(key, 1)[0] += 1


class VersionMetrics:
    """The series of one version, looked up once so that counting a prediction is a few additions."""

    def __init__(self, metrics: Metrics, name: str, version: int | None) -> None:
        self._metrics = metrics
        self._labels = (name, str(version))
        self._seconds = metrics.histogram((PREDICT_SECONDS, name))
        # The second number is when it was last used, by which a scrape leaves out long-retired versions.
        self._rows = metrics.tally.series((PREDICTIONS, *self._labels), 2)

    def predicted(self, rows: int, started: float, now: float) -> None:
        observe(self._seconds, now - started)
        self._rows[0] += rows
        self._rows[1] = now

    def failed(self, code: str, now: float) -> None:
        self._metrics.count(PREDICT_ERRORS, *self._labels, code)
        self._rows[1] = now


class TrainingMetrics:
    """The two training metrics, for whichever process sees jobs end."""

    def __init__(self, run_dir: Path) -> None:
        self._metrics = Metrics(run_dir)

    def record(self, status: str, algorithm: str | None = None, seconds: float | None = None) -> None:
        """Count a finished job and, given the algorithm that it fitted, how long it took."""
        self._metrics.count(TRAIN_JOBS, status)
        if algorithm is not None and seconds is not None:
            observe(self._metrics.histogram((TRAIN_SECONDS, algorithm), TRAIN_BUCKETS), seconds, TRAIN_BUCKETS)
