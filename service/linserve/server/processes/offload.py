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
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

from linserve.cpus import usable_cpus
from linserve.errors import Busy, LinserveError, TooLarge, Unavailable
from linserve.server.processes import memory
from linserve.server.processes.channels import HUNG_UP, Channel, channel_of, connect, listen
from linserve.server.processes.children import Child, Stopped, TaskResult, attempt, lower_priority, result_of, supervise
from linserve.server.processes.run_folder import restore, try_lock

Result = TypeVar("Result")

# A process that still holds this much after a call leaves at once; allocators rarely give memory back.
BLOATED = 512 * memory.MIB


class Limits(NamedTuple):
    """Seconds to wait for a slot, for a call to run, and for a process to sit idle."""

    queue: float = 30
    call: float = 300
    idle: float = 60


class _Question(NamedTuple):
    """The argument of a callback, sent from the side process to its caller."""

    about: object


def slots() -> int:
    """How many calls may run at once: half the CPUs, from 2 to 8."""
    return max(2, min(8, usable_cpus() // 2))


def offload(
    run_dir: Path,
    function: Callable[..., Result],
    *args: object,
    limits: Limits | None = None,
    callback: Callable[[Any], object] | None = None,
    pool: str = "side",
) -> Result:
    """`function(*args)` in a side process. It must be importable, and its arguments and result must pickle.

    With a `callback`, the function gets one more argument, last, which calls that back in this process.
    Each `pool` has slots of its own, so its calls never wait for another's.
    """
    limits = limits or Limits()
    started = time.monotonic()
    try:
        with _slot(restore(run_dir), pool, limits.queue) as path:
            started = time.monotonic()
            outcome = _call(path, (function, args, limits, callback is not None), callback)
    except Stopped as stop:
        raise stop.reason from None
    except HUNG_UP:
        raise _why_it_ended(time.monotonic() - started, limits) from None
    return cast(Result, result_of(outcome))


def _why_it_ended(seconds: float, limits: Limits) -> LinserveError:
    if seconds >= limits.call:
        return TooLarge(f"The request was stopped after {limits.call:g} seconds. Send fewer rows.", "timeout")
    return Unavailable(
        "The process for this request died, perhaps for lack of memory or disk. Try again, or send fewer rows.",
        "process_died",
    )


@contextmanager
def _slot(run_dir: Path, pool: str, timeout: float) -> Iterator[Path]:
    """The socket of a side process that no other caller is using."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        for number in range(slots()):
            if (lock := try_lock(run_dir / f"{pool}-{number}.lock")) is not None:
                try:
                    yield run_dir / f"{pool}-{number}.sock"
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

        def answer(question: _Question) -> None:
            assert callback is not None
            channel.send(attempt(callback, question.about))

        return supervise(channel, pid, answer, _over_memory)


def _start(path: Path) -> Channel:
    with listen(path) as listener:
        threading.Thread(target=Child(side, listener, path.with_suffix(".tmp")).wait, daemon=True).start()
        return connect(path)


@cache
def _memory_share() -> int:
    return memory.default_limit(usable_cpus()) // slots()


def _over_memory(held: int) -> LinserveError | None:
    if held <= _memory_share():
        return None
    return TooLarge(
        f"The request needs more than {_memory_share() // memory.MIB:,} MiB of memory. "
        "Send fewer rows, or send them as CSV or Parquet.",
        "out_of_memory",
    )


def side(listener: socket.socket, scratch: Path) -> None:
    """The side process: one call for each connection, until it is idle or has grown large."""
    lower_priority(2)
    # Whatever the slot's last process left behind when it was killed goes now.
    shutil.rmtree(scratch, ignore_errors=True)
    tempfile.tempdir = str(scratch)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    with listener, suppress(TimeoutError):
        listener.settimeout(Limits().idle)
        while memory.held_by(os.getpid()) < BLOATED:
            with channel_of(listener.accept()[0]) as channel, suppress(*HUNG_UP):
                listener.settimeout(_answer(channel, scratch).idle)


def _answer(channel: Channel, scratch: Path) -> Limits:
    # The greeting tells the caller that this process is not just leaving.
    channel.send(os.getpid())
    function, args, limits, calls_back = channel.recv()
    scratch.mkdir(exist_ok=True)
    if calls_back:
        args = (*args, partial(_ask_caller, channel))
    # The alarm ends the process even inside a library call, and even if the caller has died.
    signal.setitimer(signal.ITIMER_REAL, limits.call)
    outcome = attempt(function, *args)
    signal.setitimer(signal.ITIMER_REAL, 0)
    channel.send(TaskResult(outcome))
    return cast(Limits, limits)


def _ask_caller(channel: Channel, about: object) -> object:
    channel.send(_Question(about))
    return result_of(channel.recv())
