"""A job as callers see it, and its record in the store, from which any replica can answer.

The store never overwrites. So a running job's owner replaces two objects in turn, which leaves one of
them readable at every moment, and writes a third when the job ends.
"""

import re
import secrets
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

from linserve.errors import LinserveError, NotFound, Unavailable, quoted
from linserve.store import Store
from linserve.store.backends.base import each

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]

FOLDER = "jobs/"
BEATS = ("even", "odd")
END = "end"
CANCEL = "cancel"
ID = re.compile(r"[0-9a-f]{40}")
RECORD = re.compile(rf"{ID.pattern}\.[a-z]+")
SILENCE = timedelta(seconds=30)
KEPT = timedelta(days=7)


class DamagedJob(Unavailable):
    """A job's record cannot be decoded."""


def now() -> datetime:
    return datetime.now(UTC)


class JobRecord(msgspec.Struct, frozen=True):
    """A training job's state. `updated` is the time of its server's last heartbeat.

    `name` is the model's. It is None when it stands in a large JSON body, which only the trainer reads.
    """

    id: str
    name: str | None = None
    status: Status = "queued"
    progress: dict[str, Any] | None = None
    model: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    created: datetime = msgspec.field(default_factory=now)
    updated: datetime = msgspec.field(default_factory=now)

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "running")

    def failed(self, error: LinserveError) -> Self:
        return replace(self, status="failed", error=error.to_dict())

    def orphaned(self) -> Self:
        message = "The server that had this job stopped. Check the model's versions, then send it again if need be."
        return self.failed(Unavailable(message, "job_lost"))


class ListedJob(msgspec.Struct, frozen=True):
    """A job without its card. `version` and `live` are those of the version that it stored, when it did."""

    id: str
    name: str | None
    status: Status
    progress: dict[str, Any] | None
    version: int | None
    live: bool | None
    error: dict[str, Any] | None
    created: datetime

    @classmethod
    def of(cls, job: JobRecord) -> Self:
        card = job.model or {}
        name, version, live = card.get("name", job.name), card.get("version"), card.get("live")
        return cls(job.id, name, job.status, job.progress, version, live, job.error, job.created)


def new_id() -> str:
    """The time, so that old records show by their names, then 128 random bits."""
    return f"{int(time.time()):08x}{secrets.token_hex(16)}"


def no_such_job(job_id: str) -> NotFound:
    return NotFound(f"There is no job {quoted(job_id)}. Jobs are kept for {KEPT.days} days.", "unknown_job")


class JobRecords:
    """Reads and writes jobs' records in the store."""

    def __init__(self, store: Store) -> None:
        self._backend = store.backend

    def read(self, job_id: str) -> JobRecord | None:
        """The job's latest record. One whose heartbeat has stopped reads as failed."""
        # The end is read last because it is written before the beats are removed.
        *beats, end = (self._read(job_id, part) for part in (*BEATS, END))
        job = end or max(filter(None, beats), key=lambda beat: beat.updated, default=None)
        if job is not None and not job.has_ended and now() - job.updated > SILENCE:
            return job.orphaned()
        return job

    def recent(self, ended: int) -> list[JobRecord]:
        """Every job whose end is not recorded, and the last `ended` of the others. Damaged records are left out."""
        names = {name for name in self._backend.list(FOLDER) if RECORD.fullmatch(name)}
        ids = {name.partition(".")[0] for name in names}
        finished = sorted((job_id for job_id in ids if f"{job_id}.{END}" in names), reverse=True)

        def readable(job_id: str) -> JobRecord | None:
            with suppress(DamagedJob):
                return self.read(job_id)
            return None

        return list(filter(None, each(self._backend, readable, [*ids.difference(finished), *finished[:ended]])))

    def check_store(self) -> None:
        """Raise if the store is out. Only a process that has used a folder can tell that it has vanished."""
        self._backend.get(f"{FOLDER}probe")

    def beat(self, job: JobRecord, count: int) -> None:
        """Record an unfinished job, of which `count` records came before."""
        key = _key(job.id, BEATS[count % 2])
        self._backend.delete(key)
        self._backend.create(key, msgspec.json.encode(replace(job, updated=now())))

    def end(self, job: JobRecord) -> None:
        self._backend.create(_key(job.id, END), msgspec.json.encode(job))
        self.remove_beats(job.id)

    def remove_beats(self, job_id: str) -> None:
        """Remove what is kept while a job is unfinished."""
        for part in (*BEATS, CANCEL):
            self._backend.delete(_key(job_id, part))

    def ask_to_cancel(self, job_id: str) -> None:
        self._backend.create(_key(job_id, CANCEL), b"{}")

    def is_asked_to_cancel(self, job_id: str) -> bool:
        return self._backend.get(_key(job_id, CANCEL)) is not None

    def remove_old(self) -> None:
        oldest = f"{int((now() - KEPT).timestamp()):08x}"
        for name in self._backend.list(FOLDER):
            if RECORD.fullmatch(name) and name < oldest:
                self._backend.delete(FOLDER + name)

    def _read(self, job_id: str, part: str) -> JobRecord | None:
        content = self._backend.get(_key(job_id, part))
        try:
            return None if content is None else msgspec.json.decode(content, type=JobRecord)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise DamagedJob(
                f"The record of job {job_id} is damaged. The model's versions show whether it succeeded.",
                "damaged_job",
            ) from None


def _key(job_id: str, part: str) -> str:
    return f"{FOLDER}{job_id}.{part}"
