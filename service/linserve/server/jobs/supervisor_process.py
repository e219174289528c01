"""The supervisor process: answer the workers, run the queue, tidy up, and stop in order."""

import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from linserve.errors import LinserveError
from linserve.server.jobs import kept_uploads
from linserve.server.jobs.queue import Queue
from linserve.server.jobs.records import JobRecords
from linserve.server.jobs.upload_folders import discard, is_abandoned, upload_folders
from linserve.server.processes.channels import HUNG_UP, accept_through, acknowledged
from linserve.server.processes.children import attempt, exit_now
from linserve.server.settings import Settings
from linserve.store import Store

SWEEP_EVERY = 2
REMOVE_OLD_EVERY = 3600
LAST_RECORDS = 2
LAST_REPLIES = 1


class Replies:
    """Counts the workers' requests that are being answered."""

    def __init__(self) -> None:
        self._count = 0
        self._changed = threading.Condition()

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        with self._changed:
            self._count += 1
        try:
            yield
        finally:
            with self._changed:
                self._count -= 1
                self._changed.notify_all()

    def wait(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._count, seconds)


def serve_jobs(settings: Settings, run_dir: Path, requests: socket.socket, grace: float) -> None:
    """Return after SIGTERM and the grace period, or after SIGHUP, which says that the server has died."""
    records = JobRecords(Store(settings.store))
    queue = Queue(settings, run_dir, records)
    left_behind = upload_folders(run_dir)
    signal.signal(signal.SIGTERM, lambda *_: _thread(queue.close, grace))
    signal.signal(signal.SIGHUP, lambda *_: _thread(queue.close, 0))
    heartbeat = _thread(queue.heartbeat.run)
    replies = Replies()
    _thread(_listen, requests, queue, replies)
    _thread(_tidy, run_dir, queue, records, left_behind)
    queue.run()
    queue.heartbeat.close()
    heartbeat.join(LAST_RECORDS)
    # The last job's caller may not have been told yet, and the process ends without waiting for its threads.
    replies.wait(LAST_REPLIES)


def _thread(function: Callable[..., None], *args: object) -> threading.Thread:
    """A fault in any thread ends the process, since a new supervisor is better than half of one."""

    def guarded() -> None:
        if attempt(function, *args) is not None:
            exit_now(1)

    thread = threading.Thread(target=guarded, daemon=True)
    thread.start()
    return thread


def _listen(requests: socket.socket, queue: Queue, replies: Replies) -> None:
    while True:
        _thread(_answer, accept_through(requests), queue, replies)


def _answer(accepted: socket.socket, queue: Queue, replies: Replies) -> None:
    with replies.in_flight(), suppress(*HUNG_UP), acknowledged(accepted) as channel:
        method, args = channel.recv()
        channel.send(attempt(getattr(queue, method), *args))


def _tidy(run_dir: Path, queue: Queue, records: JobRecords, left_behind: list[Path]) -> None:
    with suppress(LinserveError):
        _fail_lost(records, queue, left_behind)
    removal_due = 0.0
    while True:
        for folder in upload_folders(run_dir):
            # In this order, because a worker lets go of a folder only once the queue has it.
            if is_abandoned(folder) and not queue.holds(folder.name):
                discard(folder)
        kept_uploads.remove_old(run_dir)
        if time.monotonic() > removal_due:
            removal_due = time.monotonic() + REMOVE_OLD_EVERY
            with suppress(LinserveError):
                records.remove_old()
        time.sleep(SWEEP_EVERY)


def _fail_lost(records: JobRecords, queue: Queue, folders: list[Path]) -> None:
    """End the jobs of the supervisor before this one, without waiting for their silence to be noticed."""
    for folder in folders:
        job = records.read(folder.name)
        if job is not None and not job.has_ended and job.created < queue.opened:
            queue.report(job.orphaned())
            records.end(job.orphaned())
