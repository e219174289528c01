"""Running jobs in the trainer process, which is killed at a time or memory limit and then replaced."""

import math
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

from msgspec.structs import replace

from linserve.cpus import available_cpus
from linserve.errors import Conflict, LinserveError, TooLarge, Unavailable
from linserve.server.jobs.records import JobRecord
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.trainer import Retrying, StageReached, Storing, Trained, trainer
from linserve.server.processes import memory
from linserve.server.processes.channels import HUNG_UP, channel_of
from linserve.server.processes.children import Child, Stopped, supervise
from linserve.server.settings import Settings

# Importing the libraries is not charged to a job's time limit, nor is storing. Each has this long.
ALLOWANCE = 120
# A trainer that holds more than this after a job is replaced, since allocators rarely give memory back.
BLOATED = 256 * memory.MIB
CANCELLED = Conflict("The job was cancelled.", "job_cancelled")


@dataclass
class PendingJob:
    """An unfinished job, and the name of the `token` that sent it.

    `halt` is a reason to stop it, and `storing` the name that it has been allowed to save.
    """

    job: JobRecord
    submission: Submission
    folder: Path
    token: str | None = None
    halt: LinserveError | None = None
    storing: str | None = None
    error: LinserveError | None = None
    beats: int = 0
    next_beat: float = 0


class Runner:
    """The supervisor's handle on the trainer process. `out_of_grace` says whether a shutdown can wait no longer."""

    def __init__(self, settings: Settings, out_of_grace: Callable[[], bool]) -> None:
        self._settings = settings
        self._out_of_grace = out_of_grace
        self._memory = settings.train_memory or memory.default_limit(settings.workers or available_cpus())
        self._start()

    def run(self, entry: PendingJob) -> Trained | LinserveError:
        """Train one job, keeping its progress up to date."""
        self.refresh()
        self._has_worked = True
        self._deadline = time.monotonic() + ALLOWANCE
        on_message, reason_to_stop = partial(self._on_message, entry), partial(self._reason_to_stop, entry)
        try:
            self._channel.send((entry.submission, entry.folder))
            return cast(
                Trained | LinserveError, supervise(self._channel, self._process.pid, on_message, reason_to_stop)
            )
        except Stopped as stop:
            self.kill()
            return _in_doubt(stop.reason, entry)
        except HUNG_UP:
            return self._death(entry)

    def refresh(self) -> None:
        """Replace a trainer that has died or kept a big job's memory."""
        bloated = self._has_worked and memory.held_by(self._process.pid) > min(BLOATED, self._memory * 3 // 4)
        if bloated or self._process.poll() is not None:
            self.kill()
            self._start()

    def kill(self) -> None:
        self._process.stop()
        self._channel.close()

    def _start(self) -> None:
        self._has_worked = False
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = Child(trainer, theirs, self._settings)
        self._channel = channel_of(ours)

    def _on_message(self, entry: PendingJob, message: StageReached | Storing | Retrying) -> None:
        if isinstance(message, StageReached):
            if entry.job.progress is None:
                self._deadline = time.monotonic() + (self._settings.train_timeout or math.inf)
            entry.job = replace(entry.job, progress=message.progress)
        elif isinstance(message, Storing):
            entry.storing = message.name
            self._deadline = max(self._deadline, time.monotonic() + ALLOWANCE)
            self._channel.send(True)
        else:
            entry.storing = None

    def _reason_to_stop(self, entry: PendingJob, held: int) -> LinserveError | None:
        if entry.halt and (entry.storing is None or (entry.halt is not CANCELLED and self._out_of_grace())):
            return entry.halt
        if time.monotonic() > self._deadline:
            return TooLarge(
                f"Training was stopped at train_timeout ({self._settings.train_timeout:g} seconds). "
                "Raise that setting, or train on less data.",
                "train_timeout",
            )
        if held > self._memory:
            return TooLarge(
                f"Training was stopped at train_memory ({self._memory // memory.MIB:,} MiB). "
                "Raise that setting, use fewer terms, or send CSV or Parquet, which are read in blocks.",
                "train_memory",
            )
        return None

    def _death(self, entry: PendingJob) -> LinserveError:
        self.kill()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        hint = " The system may have run out of memory." if status == -signal.SIGKILL else ""
        return _in_doubt(Unavailable(f"The trainer died ({cause}).{hint} Send the job again.", "trainer_died"), entry)


def _in_doubt(error: LinserveError, entry: PendingJob) -> LinserveError:
    if entry.storing is None:
        return error
    return type(error)(f"{error} It had begun to store the model, so check the versions first.", error.code)
