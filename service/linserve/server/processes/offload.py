"""Run a heavy call in a side process, so that a serving worker keeps its interpreter lock and stays small.

A server has a few slots, shared by its workers. Each is a lock file and the socket of one process, which
the first caller starts and which leaves when it has been idle for a while.
"""

import os
import shutil
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from linserve.cpus import available_cpus
from linserve.errors import Busy, LinserveError, TooLarge, Unavailable
from linserve.server.processes import memory
from linserve.server.processes.children import (
    HUNG_UP,
    Channel,
    accept,
    attempt,
    connect,
    give_way,
    listen,
    spawn,
    unless_fault,
)
from linserve.server.processes.run_folder import try_lock

Result = TypeVar("Result")

# A process that still holds this much after a call leaves at once; allocators rarely give memory back.
BLOATED = 512 * memory.MIB


class Limits(NamedTuple):
    """Seconds to wait for a slot, for a call to run, and for a process to sit idle."""

    queue: float = 30
    call: float = 300
    idle: float = 60


class _Question(NamedTuple):
    """What a call wants to know from its caller, part of the way through."""

    about: object


def slots() -> int:
    """How many calls may run at once: half the CPUs, from 2 to 8."""
    return max(2, min(8, available_cpus() // 2))


def offload(
    run_dir: Path,
    function: Callable[..., Result],
    *args: object,
    limits: Limits | None = None,
    callback: Callable[[Any], object] | None = None,
) -> Result:
    """`function(*args)` in a side process. It must be importable, and its arguments and result must pickle.

    With a `callback`, the function gets one more argument, last, which calls that back in this process.
    """
    limits = limits or Limits()
    started = time.monotonic()
    try:
        with _slot(run_dir, limits.queue) as path:
            started = time.monotonic()
            outcome = _call(path, (function, args, limits, callback is not None), callback)
    except HUNG_UP:
        raise _loss(time.monotonic() - started, limits) from None
    return cast(Result, unless_fault(outcome))


def _loss(seconds: float, limits: Limits) -> LinserveError:
    if seconds >= limits.call:
        return TooLarge(f"The request was stopped after {limits.call:g} seconds. Send fewer rows.", "timeout")
    return Unavailable(
        "The process for this request died, perhaps for lack of memory or disk. Try again, or send fewer rows.",
        "process_died",
    )


@contextmanager
def _slot(run_dir: Path, patience: float) -> Iterator[Path]:
    """The socket of a side process that no other caller is using."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        for number in range(slots()):
            if (lock := try_lock(run_dir / f"side-{number}.lock")) is not None:
                try:
                    yield run_dir / f"side-{number}.sock"
                finally:
                    os.close(lock)
                return
        time.sleep(0.01)
    raise Busy("The server is busy with other evaluations, reports or large batches. Try again shortly.", "busy")


def _call(path: Path, call: object, callback: Callable[[Any], object] | None) -> object:
    with ExitStack() as stack:
        try:
            channel = stack.enter_context(connect(path))
            pid = channel.recv()
        except HUNG_UP:
            channel = stack.enter_context(_start(path))
            pid = channel.recv()
        channel.send(call)
        while isinstance(message := _next_message(channel, pid), _Question) and callback:
            channel.send(attempt(callback, message.about))
        return message


def _start(path: Path) -> Channel:
    with listen(path) as listener:
        child = spawn(side, listener.fileno(), path.with_suffix(".tmp"), fds=[listener.fileno()])
        threading.Thread(target=child.wait, daemon=True).start()
        return connect(path)


def _next_message(channel: Channel, pid: int) -> object:
    """Wait for a question or the outcome, unless the process takes more than its share of memory."""
    while not channel.poll(0.05):
        if memory.held_by(pid) > (limit := memory.default_limit(available_cpus()) // slots()):
            os.kill(pid, signal.SIGKILL)
            raise TooLarge(
                f"The request needs more than {limit // memory.MIB:,} MiB of memory. "
                "Send fewer rows, or send them as CSV or Parquet.",
                "out_of_memory",
            )
    return channel.recv()


def side(listener_fd: int, scratch: Path) -> None:
    """The side process: one call for each connection, until it is idle or has grown large."""
    give_way(2)
    # Whatever the slot's last process left behind when it was killed goes now.
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(exist_ok=True)
    tempfile.tempdir = str(scratch)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with socket.socket(fileno=listener_fd) as listener, suppress(TimeoutError):
        listener.settimeout(Limits().idle)
        while memory.held_by(os.getpid()) < BLOATED:
            with accept(listener) as channel, suppress(*HUNG_UP):
                listener.settimeout(_answer(channel).idle)


def _answer(channel: Channel) -> Limits:
    # The greeting tells the caller that this process is not just leaving.
    channel.send(os.getpid())
    function, args, limits, calls_back = channel.recv()
    if calls_back:
        args = (*args, partial(_ask_caller, channel))
    # The alarm ends the process even inside a library call, and even if the caller has died.
    signal.setitimer(signal.ITIMER_REAL, limits.call)
    outcome = attempt(function, *args)
    signal.setitimer(signal.ITIMER_REAL, 0)
    channel.send(outcome)
    return cast(Limits, limits)


def _ask_caller(channel: Channel, about: object) -> object:
    channel.send(_Question(about))
    return unless_fault(channel.recv())
