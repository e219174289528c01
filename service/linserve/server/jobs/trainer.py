"""The trainer process, which fits one job at a time and stays warm between them."""

import socket
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from linserve.errors import Conflict
from linserve.model import Card, Model
from linserve.options import parse_options
from linserve.server.jobs.records import JobRecords
from linserve.server.jobs.submission import Submission
from linserve.server.processes.channels import HUNG_UP, Channel, channel_of
from linserve.server.processes.children import TaskResult, attempt, lower_priority
from linserve.server.settings import Settings
from linserve.store import Store
from linserve.tables import Upload
from linserve.training.progress import Progress

PROGRESS_EVERY = 0.1
WARM_UP = Upload(b"x,kind,y\n" + b"".join(b"%d.5,%c,%d\n" % (i % 7, b"ab"[i % 2], i % 3 > 0) for i in range(60)), "")


class StageReached(NamedTuple):
    """The job's latest progress."""

    progress: dict[str, Any]


class Storing(NamedTuple):
    """The trainer asks to store a version of `name`, and waits for the answer."""

    name: str


class Retrying(NamedTuple):
    """Nothing was stored, because an append lost a race. The job may be stopped again."""


class Trained(NamedTuple):
    """The job has ended with the model that has this `card`."""

    card: dict[str, Any]


def trainer(connection: socket.socket, settings: Settings) -> None:
    """Each task is a submission and its folder. Its outcome is `Trained` or a LinserveError."""
    lower_priority(5)
    with channel_of(connection) as channel, suppress(*HUNG_UP):
        reporter = _Reporter(channel)
        store = _AskingStore(settings.store, reporter)
        attempt(JobRecords(store).check_store)
        attempt(_warm_up, channel)
        while True:
            submission, folder = channel.recv()
            reporter.send(TaskResult(attempt(_train, submission, folder, store, reporter, settings.max_terms)))


def _warm_up(channel: Channel) -> None:
    """Pay now for the imports that fitting makes on first use, unless a job is waiting."""
    import scipy.sparse  # noqa: F401

    from linserve.training import train_model

    # The rarer kinds wait for a quiet moment, since a job that came meanwhile would wait for their imports.
    for algorithm, quiet in (("linear", 0), ("logistic", 1), ("lasso", 3)):
        if not channel.poll(quiet):
            train_model(WARM_UP, parse_options({"target": "y", "algorithm": algorithm}))


def _train(submission: Submission, folder: Path, store: Store, reporter: "_Reporter", max_terms: int) -> Trained:
    from linserve.publishing import publish

    # Scratch files then go with the upload, even when this process is killed.
    tempfile.tempdir = str(folder)
    reporter.send(StageReached(Progress("starting")._asdict()))
    data, options = submission.for_training()
    card = publish(store, data, options, progress=reporter.advance, max_terms=max_terms)
    return Trained(card.to_dict())


class _Reporter:
    """Sends the trainer's messages to the supervisor, from any thread."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._lock = threading.Lock()
        self._stage = ""
        self._due = 0.0

    def send(self, message: object) -> None:
        with self._lock:
            self._channel.send(message)

    def advance(self, progress: Progress) -> None:
        if progress.stage != self._stage or time.monotonic() > self._due:
            self._stage, self._due = progress.stage, time.monotonic() + PROGRESS_EVERY
            self.send(StageReached(progress._asdict()))

    def ask_to_store(self, name: str) -> None:
        self.send(Storing(name))
        self._channel.recv()


class _AskingStore(Store):
    """Saves only with the supervisor's permission, so that a job is either cancelled or stored, never both."""

    def __init__(self, location: str, reporter: _Reporter) -> None:
        super().__init__(location)
        self._reporter = reporter

    def save(self, model: Model, name: str | None = None, *args: Any, **kwargs: Any) -> Card:
        self._reporter.ask_to_store(name or model.card.name)
        try:
            return super().save(model, name, *args, **kwargs)
        except Conflict:
            self._reporter.send(Retrying())
            raise
