"""One server's queue of training jobs, which run one at a time."""

import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from linserve.errors import Busy, LinserveError, Unavailable
from linserve.server import logs
from linserve.server.jobs.heartbeat import Heartbeat
from linserve.server.jobs.records import JobRecord, JobRecords, now
from linserve.server.jobs.runner import CANCELLED, PendingJob, Runner
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.trainer import Trained
from linserve.server.jobs.upload_folders import discard
from linserve.server.models.changes import Changes
from linserve.server.monitoring.metrics import TrainingMetrics
from linserve.server.settings import Settings
from linserve.training.progress import Progress

IDLE_CHECK = 1
CANCEL_WAIT = 2
# At the end of the grace period, a version that is being stored gets this much longer.
LAST_WRITE = 2
DONE = Progress("done", 1.0)._asdict()
SHUT_DOWN = Unavailable("The server shut down before this job finished. Send it again.", "shutting_down")


class Queue:
    """`run` works through the jobs. Every other method may be called from any thread."""

    def __init__(self, settings: Settings, run_dir: Path, records: JobRecords) -> None:
        self.opened = now()
        self._settings = settings
        self._records = records
        self._changes = Changes(run_dir)
        self._metrics = TrainingMetrics(run_dir)
        self._changed = threading.Condition()
        self._unfinished: dict[str, PendingJob] = {}
        self._grace_ends: float | None = None
        self.heartbeat = Heartbeat(records, lambda entry: self._halt(entry, CANCELLED))

    def check_room(self) -> None:
        if self._grace_ends is not None:
            raise Unavailable("The server is shutting down. Send the job to another, or try later.", "shutting_down")
        if len(self._unfinished) > self._settings.max_queued_jobs:
            raise Busy(
                f"The training queue is full (max_queued_jobs is {self._settings.max_queued_jobs}). Try again shortly.",
                "queue_full",
            )

    def submit(
        self, submission: Submission, folder: Path, wait: float, name: str | None = None, token: str | None = None
    ) -> JobRecord:
        """Queue a job, named as its folder is, and wait for it. Raise its error if it fails in that time.

        Only a job that outlasts the wait gets a record. Until then, only this server can list or cancel it.
        """
        entry = PendingJob(JobRecord(folder.name, name), submission, folder, token=token)
        if not wait:
            return self._admit_with_record(entry)
        self._admit(entry)
        if self._wait_for(entry, wait):
            if entry.error is not None:
                raise entry.error
            return entry.job
        # The job is under way, and this server can answer for it until the store is back.
        with suppress(Unavailable):
            self.heartbeat.write(entry)
        self.heartbeat.follow(entry)
        return entry.job

    def status(self, job_id: str) -> JobRecord | None:
        """The job, if it is this server's and the store does not yet have its final record."""
        entry = self._entries().get(job_id)
        return None if entry is None else entry.job

    def jobs(self) -> list[JobRecord]:
        """Every job for which `status` would answer."""
        return [entry.job for entry in self._entries().values()]

    def cancel(self, job_id: str) -> JobRecord | None:
        entry = self._entries().get(job_id)
        if entry is None:
            return None
        self._halt(entry, CANCELLED)
        self._wait_for(entry, CANCEL_WAIT)
        return entry.job

    def holds(self, job_id: str) -> bool:
        return job_id in self._unfinished

    def close(self, grace: float) -> None:
        """Take no more jobs, and fail those that have not finished in `grace` seconds."""
        with self._changed:
            self._grace_ends = time.monotonic() + grace
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._unfinished, grace)
            for entry in list(self._unfinished.values()):
                self._halt(entry, SHUT_DOWN)

    def run(self) -> None:
        """Train each job in turn, until the queue is closed and empty."""
        runner = Runner(self._settings, lambda: time.monotonic() > (self._grace_ends or math.inf) + LAST_WRITE)
        # In this order, because only a closed queue stays empty.
        while self._grace_ends is None or self._unfinished:
            runner.refresh()
            if entry := self._next():
                started = time.monotonic()
                outcome = runner.run(entry)
                self._end(entry, outcome, time.monotonic() - started)
        runner.kill()

    def report(self, job: JobRecord, seconds: float | None = None, token: str | None = None) -> None:
        """Count and log a job's end. An error's message may quote the data, so only its code is logged."""
        card = job.model or {}
        self._metrics.record(job.status, card.get("algorithm"), seconds)
        logs.event(
            "job_ended",
            logging.WARNING if job.error else logging.INFO,
            job=job.id,
            status=job.status,
            seconds=seconds and round(seconds, 3),
            code=job.error and job.error["code"],
            model=card.get("name"),
            version=card.get("version"),
            live=card.get("live"),
            token=token,
        )

    def _entries(self) -> dict[str, PendingJob]:
        return self._unfinished | self.heartbeat.followed

    def _admit(self, entry: PendingJob) -> None:
        with self._changed:
            self.check_room()
            self._unfinished[entry.job.id] = entry
            self._changed.notify_all()

    def _admit_with_record(self, entry: PendingJob) -> JobRecord:
        """The record comes first, so that a store that is down refuses the job before it can run."""
        self.check_room()
        self.heartbeat.write(entry)
        accepted = entry.job
        try:
            self._admit(entry)
        except LinserveError:
            # The queue filled up or closed meanwhile. The record would come to read as that of a lost job.
            with suppress(Unavailable):
                self._records.remove_beats(accepted.id)
            raise
        self.heartbeat.follow(entry)
        return accepted

    def _next(self) -> PendingJob | None:
        with self._changed:
            self._changed.wait_for(lambda: self._unfinished or self._grace_ends, IDLE_CHECK)
            entry = next(iter(self._unfinished.values()), None)
            if entry is not None:
                entry.job = replace(entry.job, status="running")
            return entry

    def _wait_for(self, entry: PendingJob, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: entry.job.has_ended, seconds)

    def _halt(self, entry: PendingJob, reason: LinserveError) -> None:
        with self._changed:
            entry.halt = reason
            if entry.job.status == "queued":
                self._end(entry, reason)

    def _end(self, entry: PendingJob, outcome: Trained | LinserveError, seconds: float | None = None) -> None:
        # Predictions wait for an announced change to be read, which they must not do for a store that is down.
        if entry.storing is not None and not isinstance(outcome, Unavailable):
            self._changes.announce(entry.storing)
        discard(entry.folder)
        job = _ended(entry.job, outcome)
        self.report(job, seconds, entry.token)
        with self._changed:
            entry.error = outcome if isinstance(outcome, LinserveError) else None
            entry.job = job
            del self._unfinished[job.id]
            self._changed.notify_all()
        self.heartbeat.hurry()


def _ended(job: JobRecord, outcome: Trained | LinserveError) -> JobRecord:
    job = replace(job, updated=now())
    if isinstance(outcome, Trained):
        return replace(job, status="succeeded", model=outcome.card, progress=DONE)
    return replace(job, status="cancelled") if outcome is CANCELLED else job.failed(outcome)
