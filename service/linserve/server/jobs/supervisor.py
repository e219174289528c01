"""The server's hold on its one supervisor process, and a worker's way to ask it things."""

import logging
import select
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from linserve.errors import Unavailable
from linserve.server import logs
from linserve.server.processes.children import HUNG_UP, connect, listen, spawn, unless_fault
from linserve.server.settings import Settings

SOCKET = "jobs.sock"
GRACE = 10
# After the grace period, the time allowed for a last version and the last records to reach the store.
WIND_DOWN = 5
HEAD_START = 1
RESTART_PAUSE = 0.5
# How long an answer may take, beyond any wait that was asked for.
PATIENCE = 60


class Supervisor:
    """Starting returns at once and loads no library here, so it is safe in a process that will fork.

    This process owns the socket. Requests therefore wait their turn while a supervisor starts or is replaced.
    """

    def __init__(self, settings: Settings, run_dir: Path) -> None:
        self._settings = settings
        self._run_dir = run_dir
        self._stopping = threading.Event()
        self._spawning = threading.Lock()
        self._keeper = threading.Thread(target=self._keep, name="supervisor-keeper", daemon=True)

    def start(self) -> None:
        self._listener = listen(self._run_dir / SOCKET)
        self._spawn()
        self._keeper.start()

    def stop(self) -> None:
        """Let accepted jobs finish within the grace period, and fail the rest. In a forked worker it does nothing."""
        if not self._keeper.is_alive():
            return
        with self._spawning:
            self._stopping.set()
            self._process.terminate()
        self._keeper.join(GRACE + WIND_DOWN)
        self._process.kill()
        self._keeper.join()
        (self._run_dir / SOCKET).unlink(missing_ok=True)
        self._listener.close()

    def _spawn(self) -> None:
        fd = self._listener.fileno()
        self._process = spawn(supervisor, self._settings, self._run_dir, fd, fds=[fd])

    def _keep(self) -> None:
        # The exit status means nothing here: gunicorn's master may have reaped the process first.
        self._process.wait()
        while not self._stopping.wait(RESTART_PAUSE):
            with self._spawning, suppress(OSError):
                if not self._stopping.is_set():
                    logs.event("supervisor_replaced", logging.ERROR)
                    self._spawn()
            self._process.wait()


def supervisor(settings: Settings, run_dir: Path, listener_fd: int) -> None:
    """The supervisor process. Unless a job comes first, it leaves the CPU to the workers while they start."""
    listener = socket.socket(fileno=listener_fd)
    select.select([listener], [], [], HEAD_START)
    from linserve.server.jobs.supervising import serve_jobs

    serve_jobs(settings, run_dir, listener, GRACE)


def ask(run_dir: Path, method: str, *args: object, wait: float = 0) -> Any:
    """Call a method of the supervisor's `Queue`, which may take `wait` seconds on purpose."""
    answer = Unavailable(
        "The job supervisor stopped before it answered. Check the model's versions, then try again.",
        "supervisor_unavailable",
    )
    with suppress(*HUNG_UP), connect(run_dir / SOCKET) as channel:
        channel.send((method, args))
        if channel.poll(wait + PATIENCE):
            answer = channel.recv()
    return unless_fault(answer)
