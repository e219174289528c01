"""Starting and restarting the server's one job supervisor, and asking it things from a worker."""

import logging
import select
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from linserve.errors import Unavailable
from linserve.server import logs
from linserve.server.processes.channels import HUNG_UP, connect_through
from linserve.server.processes.children import Child, result_of
from linserve.server.processes.run_folder import claim, shared_file
from linserve.server.settings import Settings

GRACE = 10
# After the grace period, the time allowed for a last version and the last records to reach the store, and
# for the last replies.
WIND_DOWN = 5
HEAD_START = 1
RESTART_PAUSE = 0.5
# How long an answer may take, beyond any wait that was asked for.
ANSWER_TIMEOUT = 60


class Supervisor:
    """A handle on the process that runs the job queue.

    Make it before the workers fork. Starting returns at once and loads no library here, so it may come first too.

    They inherit both ends of its socket pair, so requests wait their turn while a supervisor starts or is replaced.

    Hold `spawning` to fork. A worker forked in the middle of a start would inherit the pipe whose closing that start
    waits for.
    """

    def __init__(self, settings: Settings, run_dir: Path) -> None:
        self._settings = settings
        self._run_dir = run_dir
        self._asking, self._answering = socket.socketpair()
        self._ownership = shared_file(run_dir / "supervisor.lock")
        self._stopping = threading.Event()
        self.spawning = threading.Lock()
        self._restarter = threading.Thread(target=self._restart_when_dead, name="supervisor-restart", daemon=True)

    def start(self) -> None:
        """Run the supervisor under this process, unless one of the server's processes already does."""
        with self.spawning:
            if not self._restarter.ident and claim(self._ownership):
                self._spawn()
                self._restarter.start()

    def close(self) -> None:
        """In the process that runs it, let accepted jobs finish within the grace period, and fail the rest."""
        if self._restarter.is_alive():
            with self.spawning:
                self._stopping.set()
            self._process.stop(GRACE + WIND_DOWN)
            self._restarter.join()
        self._asking.close()
        self._answering.close()

    def ask(self, method: str, *args: object, wait: float = 0) -> Any:
        """Call a method of the supervisor's `Queue`, which may take `wait` seconds on purpose."""
        answer = Unavailable(
            "The job supervisor stopped before it answered. Check the model's versions, then try again.",
            "supervisor_unavailable",
        )
        with suppress(*HUNG_UP), connect_through(self._asking, ANSWER_TIMEOUT) as channel:
            channel.send((method, args))
            if channel.poll(wait + ANSWER_TIMEOUT):
                answer = channel.recv()
        return result_of(answer)

    def _spawn(self) -> None:
        self._process = Child(supervisor, self._answering, self._settings, self._run_dir)

    def _restart_when_dead(self) -> None:
        # The exit status means nothing here: gunicorn's master may have reaped the process first.
        self._process.wait()
        while not self._stopping.wait(RESTART_PAUSE):
            with self.spawning, suppress(OSError):
                if not self._stopping.is_set():
                    logs.event("supervisor_replaced", logging.ERROR)
                    self._spawn()
            self._process.wait()


def supervisor(requests: socket.socket, settings: Settings, run_dir: Path) -> None:
    """The supervisor process. Unless a job comes first, it leaves the CPU to the workers while they start."""
    select.select([requests], [], [], HEAD_START)
    from linserve.server.jobs.supervisor_process import serve_jobs

    serve_jobs(settings, run_dir, requests, GRACE)
