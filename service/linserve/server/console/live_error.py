"""What the Live error page shows. Its plots are drawn in a side process, and each worker remembers the last few."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from linserve.feedback.options import RecordingStatus
from linserve.feedback.report import Performance, headline_metrics
from linserve.model.metric_names import with_values
from linserve.server.context import current
from linserve.server.feedback.routes import performance_of
from linserve.server.processes.offload import offload
from linserve.store.recording import KEEP_DAYS

SHOWN_VERSIONS, SHOWN_DAYS = 6, 60


def live_error_values(name: str) -> dict[str, Any]:
    service, report = current(), performance_of(name)
    versions = report.versions[::-1][:SHOWN_VERSIONS]
    days = sorted({period.day for period in report.periods})[-SHOWN_DAYS:]
    undated = msgspec.json.encode(msgspec.structs.replace(report, measured=""))
    return {
        "report": report,
        "recording": RecordingStatus.of(name, service.store.state(name).recording),
        "keep_days": KEEP_DAYS,
        "versions": versions,
        "figures": with_values(*(side for version in versions for side in (version.promised, version.metrics))),
        "headlines": headline_metrics(report),
        "periods": [period for period in reversed(report.periods) if period.day >= days[0]],
        "plots": _drawn(service.run_dir, undated) if versions else [],
    }


@lru_cache(8)
def _drawn(run_dir: Path, report: bytes) -> list[dict[str, Any]]:
    with current().threads.reserved(evaluating=True):
        return offload(run_dir, _draw, report)


def _draw(report: bytes) -> list[dict[str, Any]]:
    """The result is plain data, so that the worker needs no plotting module to read it."""
    from linserve.report.plots.live_error import draw_live_error

    plots = draw_live_error(msgspec.json.decode(report, type=Performance))
    return [plot._replace(file="")._asdict() for plot in plots]
