"""The folders on local disk that hold each request's files until its work is done."""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from linserve.errors import Unavailable
from linserve.server.processes.run_folder import restore

UPLOADS = "uploads"


class UploadFolder:
    """The folder of one request's files. A worker locks it while in use, so a dead worker's can be told apart."""

    def __init__(self, run_dir: Path, name: str) -> None:
        self.folder = restore(run_dir) / UPLOADS / name
        self.handed_over = False

    def __enter__(self) -> "UploadFolder":
        with disk_faults():
            self.folder.mkdir(parents=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        if not self.handed_over:
            discard(self.folder)
        os.close(self._lock)


def upload_folders(run_dir: Path) -> list[Path]:
    """The run folder may be deleted at any moment, which `glob` does not allow for."""
    with suppress(OSError):
        return list((run_dir / UPLOADS).iterdir())
    return []


def discard(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def is_abandoned(folder: Path) -> bool:
    """Whether no worker holds this folder. One just made may not be locked yet."""
    with suppress(OSError), ExitStack() as stack:
        lock = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, lock)
        if time.time() - folder.stat().st_mtime > 1:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


@contextmanager
def disk_faults() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(
            f"The server cannot write the upload to disk ({error.strerror}). Try later, or make room in its TMPDIR.",
            "spool_unavailable",
        ) from None
