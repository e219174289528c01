"""The private temporary folder that one server's processes share. Beside the store, nothing else is written."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from linserve.errors import Unavailable


@contextmanager
def run_folder() -> Iterator[Path]:
    """A new folder, which only the process that made it removes: forked workers leave through here too."""
    try:
        owner, folder = os.getpid(), Path(tempfile.mkdtemp(prefix="linserve-"))
    except OSError as error:
        message = f"Cannot make a temporary folder: {error.strerror}. Set TMPDIR to a writable one."
        raise Unavailable(message, "no_temporary_folder") from None
    try:
        yield folder
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def try_lock(path: Path) -> int | None:
    """The file, open and locked until it is closed or this process dies; None if it is locked already."""
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(file)
        return None
    return file
