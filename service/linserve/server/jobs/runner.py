"""The supervisor's hold on its trainer: start it, follow a job through it, and kill it at a limit."""

import math
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from linserve.cpus import available_cpus
from linserve.errors import Conflict, LinserveError, TooLarge, Unavailable
from linserve.server.jobs.records import Job
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.trainer import Advanced, Retrying, Storing, Trained, trainer
from linserve.server.processes import memory
from linserve.server.processes.children import HUNG_UP, Channel, spawn
from linserve.server.settings import Settings

CHECK_EVERY = 0.02
# Importing the libraries is not charged to a job's time limit, nor is storing. Each has this long.
ALLOWANCE = 120
# A trainer that holds more than this after a job is replaced, since allocators rarely give memory back.
BLOATED = 256 * memory.MIB
CANCELLED = Conflict("The job was cancelled.", "job_cancelled")


@dataclass
class Entry:
    """A job in this server's hands. `halt` is a reason to stop it, and `storing` the name it has leave to save."""

    job: Job
    submission: Submission
    folder: Path
    halt: LinserveError | None = None
    storing: str | None = None
    error: LinserveError | None = None
    beats: int = 0
    next_beat: float = 0


class Runner:
    def __init__(self, settings: Settings, out_of_grace: Callable[[], bool]) -> None:
        self._settings = settings
        self._out_of_grace = out_of_grace
        self._memory = settings.train_memory or memory.default_limit(settings.workers or available_cpus())
        self._start()

    def run(self, entry: Entry) -> Trained | LinserveError:
        """Train one job, keeping its progress up to date."""
        self.refresh()
        self._has_worked = True
        try:
            self._channel.send((entry.submission, entry.folder))
            return self._follow(entry)
        except HUNG_UP:
            return self._death(entry)

    def refresh(self) -> None:
        """Replace a trainer that has died or kept a big job's memory."""
        bloated = self._has_worked and memory.held_by(self._process.pid) > min(BLOATED, self._memory * 3 // 4)
        if bloated or self._process.poll() is not None:
            self.kill()
            self._start()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()

    def _start(self) -> None:
        self._has_worked = False
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = spawn(trainer, self._settings, theirs.fileno(), fds=[theirs.fileno()])
        self._channel = Channel(ours.detach())

    def _follow(self, entry: Entry) -> Trained | LinserveError:
        deadline = time.monotonic() + ALLOWANCE
        while True:
            message = self._channel.recv() if self._channel.poll(CHECK_EVERY) else None
            if isinstance(message, Trained | LinserveError):
                return message
            if reason := self._reason_to_stop(entry, deadline):
                self.kill()
                return _in_doubt(reason, entry)
            if isinstance(message, Advanced):
                if entry.job.progress is None:
                    deadline = time.monotonic() + (self._settings.train_timeout or math.inf)
                entry.job = replace(entry.job, progress=message.progress)
            elif isinstance(message, Storing):
                entry.storing = message.name
                deadline = max(deadline, time.monotonic() + ALLOWANCE)
                self._channel.send(True)
            elif isinstance(message, Retrying):
                entry.storing = None

    def _reason_to_stop(self, entry: Entry, deadline: float) -> LinserveError | None:
        if entry.halt and (entry.storing is None or (entry.halt is not CANCELLED and self._out_of_grace())):
            return entry.halt
        if time.monotonic() > deadline:
            return TooLarge(
                f"Training was stopped at train_timeout ({self._settings.train_timeout:g} seconds). "
                "Raise that setting, or train on less data.",
                "train_timeout",
            )
        if memory.held_by(self._process.pid) > self._memory:
            return TooLarge(
                f"Training was stopped at train_memory ({self._memory // memory.MIB:,} MiB). "
                "Raise that setting, use fewer terms, or send CSV or Parquet, which are read in blocks.",
                "train_memory",
            )
        return None

    def _death(self, entry: Entry) -> LinserveError:
        self.kill()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        hint = " The system may have run out of memory." if status == -signal.SIGKILL else ""
        return _in_doubt(Unavailable(f"The trainer died ({cause}).{hint} Send the job again.", "trainer_died"), entry)


def _in_doubt(error: LinserveError, entry: Entry) -> LinserveError:
    if entry.storing is None:
        return error
    return type(error)(f"{error} It had begun to store the model, so check the versions first.", error.code)
