"""Keeping each model's live error at hand for scrapes, and its traffic files few and unexpired.

One worker of a server does this. It only lists files, and leaves whatever needs their content to a side process.
"""

import logging
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from linserve.errors import LinserveError
from linserve.feedback.report import Performance, VersionPerformance, usable_report
from linserve.feedback.traffic import Traffic
from linserve.feedback.upkeep import needs_tidying
from linserve.server import logs
from linserve.server.feedback import tasks
from linserve.server.models.resolver import Models
from linserve.server.models.shared_value import SharedValue
from linserve.server.processes.offload import Limits, offload
from linserve.server.processes.run_folder import claim, locked, shared_file, shared_memory
from linserve.store import Store
from linserve.store.traffic import TrafficFiles

# Seconds between looks at each model's files. S3 charges for each. New outcomes bring the next look forward.
FOLDER_INTERVAL, S3_INTERVAL, SOONEST = 5, 30, 1
# Seconds between searches for the files of deleted models, which a killed process or release 0.2.0 can leave.
FIRST_SWEEP, SWEEP_INTERVAL = 60, 3600
LIMITS = Limits(call=3600, idle=30)


class LiveErrorFigures(NamedTuple):
    """What a scrape needs of a model's `Performance`."""

    generation: int
    versions: list[VersionPerformance]
    outcomes: int
    unmatched: int


class LiveErrorMonitor:
    """Refreshes each model's live error in the background. Make it before the workers fork."""

    def __init__(self, store: Store, models: Models, run_dir: Path) -> None:
        self._store = store
        self._models = models
        self._run_dir = run_dir
        self._interval = FOLDER_INTERVAL if store.backend.is_disk else S3_INTERVAL
        self._ownership = shared_file(run_dir / "live-error.lock")
        self._file = shared_file(run_dir / "live-error")
        self._published = SharedValue[dict[str, LiveErrorFigures]](self._file)
        self._news = memoryview(shared_memory(run_dir / "outcomes-arrived", 8)).cast("d")
        self._looked, self._sweep_at = 0.0, monotonic() + FIRST_SWEEP
        self._failures: dict[str, str] = {}

    def published(self) -> dict[str, LiveErrorFigures]:
        """Each model's latest figures. This reads nothing from the store."""
        with locked(self._file):
            return self._published.read() or {}

    def announce_change(self) -> None:
        self._news[0] = monotonic()

    def performance(self, name: str, is_asked_for: bool = True) -> Performance:
        """A model's report, measured again if it is out of date. Scrapes show it from then on."""
        if (files := self._store.traffic_files(name)) is None:
            return Traffic(name, self._store).performance()
        while True:
            before = self.published().get(name)
            report: Performance = usable_report(files, is_asked_for) or self.call(name, Traffic.performance)
            figures = LiveErrorFigures(files.recording.generation, report.versions, report.outcomes, report.unmatched)
            with locked(self._file):
                published = self._published.read() or {}
                if published.get(name) in (before, figures):
                    self._published.write(published | {name: figures})
                    return report
            # Another thread has published meanwhile. The store has the newer of the two reports.
            is_asked_for = False

    def call(self, name: str, method: Any, *arguments: Any) -> Any:
        """A method of the model's `Traffic`, in a side process that evaluations and reports do not wait for."""
        call = (self._store.location, name, method, *arguments)
        return offload(self._run_dir, tasks.on_traffic, *call, limits=LIMITS, pool="traffic")

    def work_if_due(self) -> None:
        pause = SOONEST if self._news[0] > self._looked else self._interval
        snapshot = self._models.poller.snapshot
        if monotonic() < self._looked + pause or snapshot.outage or not claim(self._ownership):
            return
        recordings = {name: state.recording for name, state in snapshot.states.items() if state.recording}
        self._looked = monotonic() if recordings else self._looked
        for name, recording in recordings.items():
            self._attempt(name, self._look_after, TrafficFiles(self._store.backend, name, recording))
        if monotonic() >= self._sweep_at:
            self._sweep_at = monotonic() + SWEEP_INTERVAL
            self._attempt("", self._store.remove_deleted_traffic)

    def _look_after(self, files: TrafficFiles) -> None:
        files.expire()
        try:
            if needs_tidying(files):
                self.call(files.name, Traffic.tidy)
        finally:
            self.performance(files.name, is_asked_for=False)

    def _attempt(self, name: str, work: Any, *arguments: Any) -> None:
        """A fault that lasts is logged once."""
        try:
            work(*arguments)
            self._failures.pop(name, None)
        except LinserveError as error:
            if self._failures.get(name) != error.code and error.code != "unknown_model":
                logs.event("traffic_upkeep_failed", logging.ERROR, model=name, code=error.code, reason=error.message)
            self._failures[name] = error.code
