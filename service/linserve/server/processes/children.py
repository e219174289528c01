"""Child processes that end with their parent, and the local sockets that reach them.

Children are fresh interpreters, because polars and obstore hang after a fork. What travels over these
sockets is pickled, which is safe only because they live in the server's private run folder.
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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from linserve.errors import LinserveError, TooLarge
from linserve.server import logs

if TYPE_CHECKING:
    Channel: TypeAlias = Connection[Any, Any]
else:
    Channel = Connection

Result = TypeVar("Result")

# What a channel raises when the process at its other end has gone.
HUNG_UP = (EOFError, OSError)
# The kernel allows 104 bytes on macOS and 108 on Linux.
LONGEST_SOCKET_PATH = 100


def spawn(main: Callable[..., None], *args: object, fds: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """Run `main(*args)` in a new process, which gets SIGHUP when this one has died.

    It has a process group of its own, so that Ctrl-C reaches only the server, which then stops it in order.
    """
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as child; child.run()", f"linserve-{main.__name__}"],
        stdin=subprocess.PIPE,
        pass_fds=fds,
        process_group=0,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert child.stdin is not None
    # The arguments may hold tokens, so they stay off the command line.
    with suppress(BrokenPipeError), child.stdin as pipe:
        pickle.dump(os.getpid(), pipe)
        pickle.dump((main, args), pipe)
    return child


def run() -> None:
    """The child's side of `spawn`."""
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    threading.Thread(target=_follow, args=(pickle.load(sys.stdin.buffer),), daemon=True).start()
    logs.configure()
    main, args = pickle.load(sys.stdin.buffer)
    main(*args)
    # Tearing the interpreter down would wait on library threads, and nothing is left to save.
    os._exit(0)


def _follow(parent: int) -> None:
    # A pipe from the parent would not do: gunicorn's forked workers would hold it open.
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGHUP)


def give_way(niceness: int) -> None:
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


def unless_fault(outcome: object) -> object:
    """What `attempt` gave in another process, raised here if it is a fault."""
    if isinstance(outcome, LinserveError):
        raise outcome
    return outcome


def listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    with _address(path) as address:
        return socket.create_server(address, family=socket.AF_UNIX, backlog=1024)


def accept(listener: socket.socket) -> Channel:
    return _channel(listener.accept()[0])


def connect(path: Path) -> Channel:
    with socket.socket(socket.AF_UNIX) as client, _address(path) as address:
        client.connect(address)
        return _channel(client)


def _channel(connected: socket.socket) -> Channel:
    connected.setblocking(True)
    return Connection(connected.detach())


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A name for `path` that is short enough for a socket, however deep its folder lies."""
    if len(bytes(path)) <= LONGEST_SOCKET_PATH:
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
