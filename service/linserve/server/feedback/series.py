"""The Prometheus series of recording and live error. They come from memory, so a scrape reads no record."""

from collections.abc import Iterator, Mapping
from itertools import islice

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from linserve.feedback.suppression import suppressed_version
from linserve.model.metric_names import with_values
from linserve.server.feedback.monitor import LiveErrorFigures
from linserve.server.feedback.recorder import DROPPED, RECORDED_ROWS, WRITTEN
from linserve.server.monitoring.metrics import Series
from linserve.store import State

# Beside those that have an alias and the canary, this many of a model's newest measured versions have series.
NEWEST_VERSIONS = 3
# One bad version that has been replaced needs no action. So many in a row show that retraining does not help.
VERSIONS_IN_A_ROW = 2


def feedback_series(
    states: Mapping[str, State], published: Mapping[str, LiveErrorFigures], counts: Series, most_models: int
) -> Iterator[Metric]:
    def gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"linserve_{name}", about, labels=("model", *labels))

    recorded = CounterMetricFamily(RECORDED_ROWS, "Rows of recorded predictions.", labels=("model", "status"))
    live = gauge("live_error", "A metric on all of a version's labelled traffic.", "version", "metric")
    promised = gauge("promised_error", "The same metric as the version's card gives it.", "version", "metric")
    rows = gauge("labelled_rows", "The version's records that have an outcome.", "version")
    ratio = gauge("live_loss_ratio", "The live version's recent loss over the loss that its card promised.", "version")
    low = gauge("live_loss_ratio_lower_bound", "The lower 99% bound of that ratio.", "version")
    earlier = gauge("earlier_loss_ratio_lower_bound", "Until the live version has a bound, that of those before it.")
    unmatched = gauge("unmatched_outcomes", "Outcomes whose id has no record.")
    recordings = ((state, state.recording) for state in states.values() if state.recording)
    for state, recording in islice(recordings, most_models):
        for status in (WRITTEN, DROPPED):
            recorded.add_metric((state.name, status), counts.get((state.name, status), [0])[0])
        figures = published.get(state.name)
        if figures is None or figures.generation != recording.generation:
            continue
        unmatched.add_metric((state.name,), figures.unmatched)
        if (bound := _earlier_bound(state, figures)) is not None:
            earlier.add_metric((state.name,), bound)
        in_use = {*state.aliases.values(), state.canary and state.canary.version}
        for age, version in enumerate(reversed(figures.versions)):
            if age >= NEWEST_VERSIONS and version.version not in in_use:
                continue
            labels = (state.name, str(version.version))
            rows.add_metric(labels, version.rows)
            for family, values in ((live, suppressed_version(version).metrics), (promised, version.promised)):
                for metric, (value,) in with_values(values):
                    family.add_metric((*labels, metric.name), value or 0)
            if version.recent and version.version == state.live:
                ratio.add_metric(labels, version.recent.ratio)
                low.add_metric(labels, version.recent.low)
    yield from (recorded, live, promised, rows, ratio, low, earlier, unmatched)


def _earlier_bound(state: State, figures: LiveErrorFigures) -> float | None:
    """While the live version awaits its outcomes, the least bound of the latest measured versions that it followed."""
    bounds = {each.version: each.recent.low for each in figures.versions if each.recent}
    if state.live is None or state.live in bounds:
        return None
    earlier = [low for version, low in bounds.items() if version < state.live and version not in state.waiting]
    return min(earlier[-VERSIONS_IN_A_ROW:]) if len(earlier) >= VERSIONS_IN_A_ROW else None
