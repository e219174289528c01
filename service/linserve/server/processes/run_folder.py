"""The private temporary folder that one server's processes share. Beside the store, nothing else is written.

A cleaner may delete it, or any file in it, at any time. What must last is therefore a `shared_file`, which is reached
through an inherited descriptor. Anything else is made by name, after `restore`.
"""

import fcntl
import mmap
import os
import shutil
import stat
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from linserve.errors import Unavailable

# The descriptors of the shared files. A fork inherits them, and `children.Child` passes them on.
SHARED_FILES: dict[Path, int] = {}
_thread_locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


@contextmanager
def run_folder() -> Iterator[Path]:
    """A new folder, which only the process that made it removes: forked workers leave through here too."""
    try:
        owner, folder = os.getpid(), Path(tempfile.mkdtemp(prefix="linserve-"))
    except OSError as error:
        raise _no_folder(error.strerror) from None
    try:
        yield folder
    finally:
        if os.getpid() == owner:
            close_shared_files(folder)
            shutil.rmtree(folder, ignore_errors=True)


def restore(run_dir: Path) -> Path:
    """The run folder, made again if it has been deleted."""
    try:
        run_dir.mkdir(0o700, parents=True, exist_ok=True)
        found = run_dir.lstat()
    except OSError as error:
        raise _no_folder(error.strerror) from None
    # While it was gone, another user could take its name. Its sockets carry pickles, so it must be ours alone.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & stat.S_IWOTH:
        raise _no_folder(f"{run_dir} is no longer private")
    return run_dir


def _no_folder(cause: str | None) -> Unavailable:
    return Unavailable(f"Cannot make a temporary folder: {cause}. Set TMPDIR to a writable one.", "no_temporary_folder")


def shared_file(path: Path) -> int:
    """A descriptor of one file for the whole server, if it is first asked for before the other processes start.

    All of them share its position, so use pread, pwrite or mmap. It stays open until the run folder is removed.
    """
    if path not in SHARED_FILES:
        SHARED_FILES[path] = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    return SHARED_FILES[path]


def shared_memory(path: Path, size: int) -> mmap.mmap:
    """A `shared_file` as memory, which starts as zeros."""
    file = shared_file(path)
    # Real bytes, since touching a hole in a mapped file on a full disk kills the process.
    if not os.fstat(file).st_size:
        os.pwrite(file, bytes(size), 0)
    return mmap.mmap(file, size)


def close_shared_files(run_dir: Path) -> None:
    for path in [path for path in SHARED_FILES if path.parent == run_dir]:
        os.close(SHARED_FILES.pop(path))


@contextmanager
def locked(file: int) -> Iterator[None]:
    """Hold a shared file against other threads and processes. flock would not do, since they share the descriptor."""
    with _thread_locks[file]:
        # The kernel mistakes two threads that wait for different files for a deadlock, so none waits in it.
        while not claim(file):
            time.sleep(0.0005)
        try:
            yield
        finally:
            fcntl.lockf(file, fcntl.LOCK_UN)


def claim(file: int, byte: int = 0) -> bool:
    """Hold a byte of a shared file for as long as this process lives, unless another process holds it."""
    with suppress(BlockingIOError, PermissionError):
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        return True
    return False


def try_lock(path: Path) -> int | None:
    """The file, open and locked until it is closed or this process dies; None if it is locked already."""
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(file)
        return None
    return file
