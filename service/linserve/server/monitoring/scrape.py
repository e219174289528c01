"""GET /metrics: every process's counts added up, and gauges worked out on the spot."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from heapq import nlargest
from time import monotonic

import numpy as np
import psutil
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from linserve.options import ALGORITHMS
from linserve.server.context import Service
from linserve.server.feedback.recorder import RECORDED_ROWS
from linserve.server.feedback.series import feedback_series
from linserve.server.monitoring import metrics as names
from linserve.server.monitoring.drift import PREDICTION, VersionDrift
from linserve.server.monitoring.metrics import Series
from linserve.server.monitoring.shared_counters import Key
from linserve.store import LIVE
from linserve.version import __version__

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# A model has series for this many of its inputs, the most drifted.
MOST_FEATURES = 20


def scrape(service: Service) -> bytes:
    return generate_latest(_Scrape(service))


class _Scrape(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service
        self._snapshot = service.models.snapshot()
        self._most_models = service.settings.metrics_models
        self._counts = service.metrics.totals()
        # Models in use come first. Any room that is left goes to the others, which have only gauges and zeros.
        names_in_use = [name for (name,) in self._counts[names.PREDICT_SECONDS] if name in self._snapshot.states]
        self._shown = set(list(dict.fromkeys([*names_in_use, *sorted(self._snapshot.states)]))[: self._most_models])
        aliases = list(service.models.aliases(self._snapshot))
        self._all_live = {identity for alias, identity, _ in aliases if alias == LIVE}
        self._live = {identity for identity in self._all_live if identity.name in self._shown}
        self._aliases = [(alias, identity, when) for alias, identity, when in aliases if identity.name in self._shown]

    def collect(self) -> Iterator[Metric]:
        yield from self._requests()
        yield from self._predictions()
        yield from self._training()
        yield from self._models()
        yield from self._drift()
        published = self._service.live_error.published()
        yield from feedback_series(self._snapshot.states, published, self._counts[RECORDED_ROWS], self._most_models)
        about = "Log lines dropped because standard error was not being read."
        yield _counter(names.LOG_DROPS, about, (), self._series(names.LOG_DROPS, [()]))
        yield from _resources(self._service.owner)

    def _requests(self) -> Iterator[Metric]:
        zeros = [("/predict", "POST", status) for status in ("200", "500", "503")]
        series = self._series(names.REQUESTS, zeros, len(names.BUCKETS) + 2)
        about = "Time from a request's headers to its reply."
        yield _histogram(names.REQUESTS, about, ("route", "method", "status"), series, names.BUCKETS)

    def _predictions(self) -> Iterator[Metric]:
        models = [(identity.name,) for identity in self._live]
        seconds = self._of_stored_models(self._series(names.PREDICT_SECONDS, models, len(names.BUCKETS) + 2))
        about = "Time to decode, score and encode a successful prediction request."
        yield _histogram(names.PREDICT_SECONDS, about, ("model",), seconds, names.BUCKETS)

        live = [(identity.name, str(identity.version)) for identity in self._live]
        rows = self._of_stored_models(self._series(names.PREDICTIONS, live))
        yield _counter(names.PREDICTIONS, "Rows predicted.", ("model", "version"), rows)

        errors = self._of_stored_models(self._series(names.PREDICT_ERRORS, [(*key, "internal_error") for key in live]))
        about = "Failed prediction requests. The model is empty if the request failed before one was found."
        yield _counter(names.PREDICT_ERRORS, about, ("model", "version", "code"), errors)

    def _training(self) -> Iterator[Metric]:
        algorithms = [(algorithm,) for algorithm in ALGORITHMS]
        seconds = self._series(names.TRAIN_SECONDS, algorithms, len(names.TRAIN_BUCKETS) + 2)
        about = "Time that successful training jobs ran for."
        yield _histogram(names.TRAIN_SECONDS, about, ("algorithm",), seconds, names.TRAIN_BUCKETS)
        jobs = self._series(names.TRAIN_JOBS, [("succeeded",), ("failed",), ("cancelled",)])
        yield _counter(names.TRAIN_JOBS, "Training jobs that have ended.", ("status",), jobs)

    def _models(self) -> Iterator[Metric]:
        labels = ("model", "alias")
        versions = GaugeMetricFamily("linserve_model_version", "The version that answers for an alias.", labels=labels)
        created = GaugeMetricFamily(
            "linserve_model_created_timestamp_seconds", "When that version was trained.", labels=labels
        )
        for alias, identity, when in self._aliases:
            versions.add_metric((identity.name, alias), identity.version)
            if when:
                created.add_metric((identity.name, alias), datetime.fromisoformat(when).timestamp())
        yield from (versions, created)

        failures = self._of_stored_models(self._series(names.LOAD_FAILURES, [(name,) for name in self._shown]))
        failures = dict(nlargest(self._most_models, failures.items(), key=lambda item: item[1][0]))
        yield _counter(names.LOAD_FAILURES, "Failed attempts to read a version or a model's log.", ("model",), failures)
        age = monotonic() - self._snapshot.synced
        yield GaugeMetricFamily("linserve_store_sync_age_seconds", "Time since the store last answered.", age)

    def _drift(self) -> Iterator[Metric]:
        """These go to the most drifted models, whether or not they have other series, so that no alert is missed."""
        about = "Population stability index of the live version's recent inputs and predictions against training."
        drift = GaugeMetricFamily("linserve_feature_drift", about, labels=("model", "feature"))
        about = "Share of the live version's recent requests that were refused for this input's value."
        refused = GaugeMetricFamily("linserve_feature_refused_ratio", about, labels=("model", "feature"))
        measures = self._service.drift.measures(self._all_live)
        for measure in nlargest(self._most_models, measures, key=self._drift_rank):
            name, indexes = measure.identity.name, measure.indexes
            for feature in nlargest(MOST_FEATURES + 1, indexes, key=lambda key: (key == PREDICTION, indexes[key])):
                drift.add_metric((name, feature), indexes[feature])
            for feature in nlargest(MOST_FEATURES, measure.refused, key=measure.refused.__getitem__):
                refused.add_metric((name, feature), measure.refused[feature] / measure.requests)
        yield from (drift, refused)

    def _drift_rank(self, measure: VersionDrift) -> tuple[float, bool]:
        return max(measure.indexes.values(), default=-1), measure.identity.name in self._shown

    def _series(self, name: str, zeros: Iterable[Key], size: int = 1) -> Series:
        """A metric's series. `zeros` exist before their first count, which `increase` would otherwise miss."""
        return dict.fromkeys(zeros, np.zeros(size)) | self._counts[name]

    def _of_stored_models(self, series: Series) -> Series:
        """The series without those of deleted models."""
        stored = {"", names.OTHER, *self._snapshot.states, *self._snapshot.unreadable}
        return {key: numbers for key, numbers in series.items() if key[0] in stored or self._snapshot.outage}


def _counter(name: str, about: str, labels: Key, series: Series) -> Metric:
    family = CounterMetricFamily(name, about, labels=labels)
    for key in sorted(series):
        family.add_metric(key, series[key][0])
    return family


def _histogram(name: str, about: str, labels: Key, series: Series, buckets: tuple[float, ...]) -> Metric:
    family = HistogramMetricFamily(name, about, labels=labels)
    bounds = [*map(floatToGoString, buckets), "+Inf"]
    for key in sorted(series):
        family.add_metric(key, list(zip(bounds, np.cumsum(series[key][:-1]).tolist(), strict=True)), series[key][-1])
    return family


def _resources(owner: int) -> Iterator[Metric]:
    """The whole server: the process that started it and all below. An ended child's time passes to its parent."""
    master = psutil.Process(owner)
    seconds = memory = 0.0
    for process in [master, *master.children(recursive=True)]:
        with suppress(psutil.Error), process.oneshot():
            seconds += sum(process.cpu_times()[:4])
            memory += process.memory_info().rss
    yield CounterMetricFamily("process_cpu_seconds_total", "CPU time of all the server's processes.", seconds)
    yield GaugeMetricFamily("process_resident_memory_bytes", "Resident memory of all the server's processes.", memory)
    yield GaugeMetricFamily("process_start_time_seconds", "When the server started.", master.create_time())
    build = GaugeMetricFamily("linserve_build_info", "Always 1, with linserve's version.", labels=("version",))
    build.add_metric((__version__,), 1)
    yield build
