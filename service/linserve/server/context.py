"""The parts of one running service, and the way a view reaches them."""

import itertools
import logging
import os
import re
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flask import current_app

from linserve.server import logs
from linserve.server.access import Access
from linserve.server.feedback import recorder
from linserve.server.feedback.monitor import LiveErrorMonitor
from linserve.server.jobs.supervisor import Supervisor
from linserve.server.jobs.threads import Threads
from linserve.server.models.changes import Changes
from linserve.server.models.resolver import Models
from linserve.server.monitoring.drift import Drift
from linserve.server.monitoring.metrics import ServerMetrics
from linserve.server.predict import Predictions
from linserve.server.settings import Settings
from linserve.server.tls import Certificate
from linserve.server.tokens import Caller
from linserve.store import Store

TICK = 0.5
# How often a worker checks whether a poll of the store is due, or another worker has made one.
SYNC_TICK = 0.1
# Starting waits this long for the store, so that a sound server is ready at its very first probe.
FIRST_LOOK = 0.25
REQUEST_ID = re.compile(r"[\w.:=/+@;-]{1,128}", re.ASCII)


class Service:
    """The state that one server's requests share.

    Making one starts no thread and reads no store, so it may precede a fork. Each process then calls `start`.

    `run_dir` is a private local folder that this server's processes share.
    """

    def __init__(self, settings: Settings, run_dir: Path, certificate: Certificate | None = None) -> None:
        self.settings = settings
        self.run_dir = run_dir
        self.store = Store(settings.store)
        self.access = Access(settings, run_dir)
        self.certificate = certificate
        self.changes = Changes(run_dir)
        self.metrics = ServerMetrics(run_dir, settings.metrics_models)
        self.drift = Drift(self.store, run_dir, settings.drift_window)
        self.models = Models(self.store, settings, self.changes, self.metrics, run_dir)
        self.recorder = recorder.Recorder(settings, run_dir, self.metrics)
        self.live_error = LiveErrorMonitor(self.store, self.models, run_dir)
        self.predictions = Predictions(settings, run_dir, self.models, self.metrics, self.drift, self.recorder)
        self.supervisor = Supervisor(settings, run_dir)
        self.threads = Threads()
        self.owner = os.getpid()
        self._started = False
        self._starting = threading.Lock()
        self._closed = threading.Event()
        self._requests = itertools.count()

    def start(self) -> None:
        """Begin polling the store in this process, unless that has begun."""
        with self._starting:
            if not self._started:
                self._started = True
                self._id_prefix = os.urandom(6).hex()
                # A new worker has the master's tokens and certificate, which are those of the server's start.
                self._reload_files()
                self.metrics.start()
                self.recorder.start()
                for work, pause in (
                    (self.models.sync_if_due, SYNC_TICK),
                    (self._reload_files, TICK),
                    (self.drift.flush, TICK),
                    (self.recorder.write_if_due, recorder.TICK),
                    (self.live_error.work_if_due, TICK),
                ):
                    threading.Thread(target=self._repeat, args=(work, pause), daemon=True).start()
                deadline = time.monotonic() + FIRST_LOOK
                while not self.models.poller.snapshot.taken and time.monotonic() < deadline:
                    time.sleep(0.001)

    def close(self) -> None:
        self._closed.set()
        self.recorder.close()
        self.supervisor.close()

    def ready(self) -> bool:
        return self.why_unready() is None

    def why_unready(self) -> str | None:
        """A store that was once seen and is now lost is no reason: every replica would fail its probe at once."""
        if self.changes.stopping:
            return "The server is shutting down."
        if not self.changes.store_seen:
            return "The store has not answered yet. If this lasts, the server's log has the cause under store_lost."
        return self.models.why_unready()

    def names(self, caller: Caller) -> list[str]:
        """The models that a caller may know of."""
        return list(filter(caller.covers, self.models.names()))

    def request_id(self, sent: str | None) -> str:
        """The caller's id if it is safe in a header and a log, or else a new one."""
        return sent if sent and REQUEST_ID.fullmatch(sent) else f"{self._id_prefix}-{next(self._requests)}"

    def record(
        self, route: str, method: str, status: int, seconds: float, request_id: str, fault: dict[str, Any] | None
    ) -> None:
        """Count a finished request, and log it if it failed or if every request is logged."""
        self.metrics.request(route, method, status, seconds)
        if fault or self.settings.access_log:
            level = logging.ERROR if status >= 500 else logging.WARNING if fault else logging.INFO
            fields = {"request_id": request_id, "method": method[:16], "route": route, "status": status}
            name = "request_failed" if fault else "request"
            logs.event(name, level, **fields, seconds=round(seconds, 6), **(fault or {}))

    def _reload_files(self) -> None:
        self.access.reload()
        if self.certificate:
            self.certificate.reload()

    def _repeat(self, work: Callable[[], None], pause: float) -> None:
        while not self._closed.is_set():
            try:
                work()
            except Exception as error:
                if not self._closed.is_set():
                    logs.event("background_failed", logging.ERROR, **logs.crash_fields(error))
            self._closed.wait(pause)


def current() -> Service:
    service: Service = current_app.extensions["linserve"]
    return service
