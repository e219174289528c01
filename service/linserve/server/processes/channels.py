"""The local sockets between a server's processes.

What travels over them is pickled. That is safe only because each is inherited, or lies in the private run folder.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    Channel: TypeAlias = Connection[Any, Any]
else:
    Channel = Connection

# What a channel raises when the process at its other end has gone.
HUNG_UP = (EOFError, OSError)
# The kernel allows 104 bytes on macOS and 108 on Linux.
LONGEST_SOCKET_PATH = 100


def channel_of(connected: socket.socket) -> Channel:
    connected.setblocking(True)
    return Connection(connected.detach())


def connect_through(pair_end: socket.socket, timeout: float) -> Channel:
    """A new channel to whoever calls `accept_through` on the other end of a socket pair. It needs no file."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        socket.send_fds(pair_end, [b"c"], [theirs.fileno()])
        # macOS may discard a socket in transit once its sender has closed it, so its arrival is acknowledged.
        ours.settimeout(timeout)
        ours.recv(1)
        return channel_of(ours)


def accept_through(pair_end: socket.socket) -> socket.socket:
    """The next caller's socket, for `acknowledged`."""
    _, (fd,), _, _ = socket.recv_fds(pair_end, 1, 1)
    return socket.socket(fileno=fd)


def acknowledged(accepted: socket.socket) -> Channel:
    with accepted:
        accepted.send(b"a")
        return channel_of(accepted)


def listen(path: Path) -> socket.socket:
    path.unlink(missing_ok=True)
    with _address(path) as address:
        return socket.create_server(address, family=socket.AF_UNIX)


def connect(path: Path) -> Channel:
    with socket.socket(socket.AF_UNIX) as client, _address(path) as address:
        client.connect(address)
        return channel_of(client)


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
