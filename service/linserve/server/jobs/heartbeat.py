"""A heartbeat in the store for each of this server's jobs, and a check there for other replicas' cancellations."""

import logging
import threading
import time
from collections.abc import Callable

from linserve.errors import LinserveError
from linserve.server import logs
from linserve.server.jobs.records import JobRecords
from linserve.server.jobs.runner import PendingJob

LISTEN_EVERY = 0.5
BEAT_EVERY = 2


class Heartbeat:
    """`followed` holds each job whose id has been given out, until its end is in the store."""

    def __init__(self, records: JobRecords, cancel: Callable[[PendingJob], None]) -> None:
        self.followed: dict[str, PendingJob] = {}
        self._records = records
        self._cancel = cancel
        self._wake = threading.Event()
        self._closed = False
        self._failing = False

    def write(self, entry: PendingJob) -> None:
        self._records.beat(entry.job, entry.beats)
        entry.beats += 1
        entry.next_beat = time.monotonic() + BEAT_EVERY

    def follow(self, entry: PendingJob) -> None:
        self.followed[entry.job.id] = entry
        self.hurry()

    def hurry(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self.hurry()

    def run(self) -> None:
        while self.followed or not self._closed:
            self._wake.wait(LISTEN_EVERY if self.followed else None)
            self._wake.clear()
            try:
                for entry in list(self.followed.values()):
                    self._keep(entry)
                self._failing = False
            except LinserveError as error:
                if not self._failing:
                    logs.event("job_records_failed", logging.WARNING, code=error.code)
                self._failing = True

    def _keep(self, entry: PendingJob) -> None:
        job = entry.job
        if job.has_ended:
            self._records.end(job)
            del self.followed[job.id]
        elif entry.halt is None and self._records.is_asked_to_cancel(job.id):
            self._cancel(entry)
        elif time.monotonic() >= entry.next_beat:
            self.write(entry)
