"""A supervised child process: how it starts, is watched through a task, is stopped, and ends with its parent.

The job supervisor, the trainer and the side processes are all of this kind. Each is a fresh interpreter, because polars
and obstore hang after a fork.
"""

import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from linserve.errors import LinserveError, TooLarge
from linserve.server import logs
from linserve.server.processes import memory
from linserve.server.processes.channels import Channel
from linserve.server.processes.run_folder import SHARED_FILES

Result = TypeVar("Result")

CHECK_EVERY = 0.02


class Child(subprocess.Popen[bytes]):
    """`main(connection, *args)` in a new process, which gets SIGHUP when this one has died.

    It has a process group of its own, so that Ctrl-C reaches only the server, which then stops it in order.
    """

    def __init__(self, main: Callable[..., None], connection: socket.socket, *args: object) -> None:
        shared_files = dict(SHARED_FILES)
        super().__init__(
            [sys.executable, "-P", "-c", f"import {__name__} as child; child.run()", f"linserve-{main.__name__}"],
            stdin=subprocess.PIPE,
            pass_fds=[connection.fileno(), *shared_files.values()],
            process_group=0,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        assert self.stdin is not None
        # The arguments may hold tokens, so they stay off the command line.
        with suppress(BrokenPipeError), self.stdin as pipe:
            pickle.dump((os.getpid(), shared_files, connection.fileno()), pipe)
            pickle.dump((main, args), pipe)

    def stop(self, grace: float = 0) -> None:
        """Send SIGTERM, then SIGKILL after `grace` seconds, and return when it has ended."""
        if grace:
            self.terminate()
            with suppress(subprocess.TimeoutExpired):
                self.wait(grace)
        self.kill()
        self.wait()


class TaskResult(NamedTuple):
    """A child's last message about a task: what `attempt` gave."""

    value: Any


class Stopped(Exception):
    """`supervise` has killed the child."""

    def __init__(self, reason: LinserveError) -> None:
        self.reason = reason


def supervise(
    channel: Channel,
    pid: int,
    on_message: Callable[[Any], None],
    reason_to_stop: Callable[[int], LinserveError | None],
) -> Any:
    """Follow a child through a task, and return the value of its `TaskResult`.

    `reason_to_stop` is given the bytes that the child holds, every CHECK_EVERY seconds and before each other message.
    """
    while True:
        message = channel.recv() if channel.poll(CHECK_EVERY) else None
        if isinstance(message, TaskResult):
            return message.value
        if reason := reason_to_stop(memory.held_by(pid)):
            os.kill(pid, signal.SIGKILL)
            raise Stopped(reason)
        if message is not None:
            on_message(message)


def run() -> None:
    """The child's side of `Child`."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    parent, shared_files, connection = pickle.load(sys.stdin.buffer)
    when_orphaned(parent, lambda: os.kill(os.getpid(), signal.SIGHUP))
    SHARED_FILES.update(shared_files)
    logs.configure()
    main, args = pickle.load(sys.stdin.buffer)
    main(socket.socket(fileno=connection), *args)
    exit_now(0)


def when_orphaned(parent: int, action: Callable[[], None]) -> None:
    """Call `action` on a thread of its own once `parent` has died."""

    def watch() -> None:
        # A pipe from the parent would not do: gunicorn's forked workers would hold it open.
        while os.getppid() == parent:
            time.sleep(0.2)
        action()

    threading.Thread(target=watch, name="parent-watch", daemon=True).start()


def exit_now(status: int) -> NoReturn:
    """End this process without tearing the interpreter down, which would wait for other threads."""
    logs.handler().flush()
    os._exit(status)


def lower_priority(niceness: int) -> None:
    """Put this process behind the serving ones, for the CPU and for the kernel's out-of-memory killer."""
    os.nice(niceness)
    # A service manager signals every process at once, but work in hand has a grace period.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def attempt(function: Callable[..., Result], *args: object) -> Result | LinserveError:
    """The function's result, or its fault in a form that another process can raise."""
    try:
        return function(*args)
    except LinserveError as error:
        return type(error)(*error.args)
    except MemoryError:
        return TooLarge("The server has too little memory for this. Send fewer rows or columns.", "out_of_memory")
    except Exception as error:
        logs.event("work_crashed", logging.ERROR, **logs.crash_fields(error))
        return LinserveError(f"An unexpected {type(error).__name__} occurred. See the server's log.", "internal_error")


def result_of(outcome: object) -> object:
    """What `attempt` gave in another process, raised here if it is a fault."""
    if isinstance(outcome, LinserveError):
        raise outcome
    return outcome
