"""A backend on a folder. A hard link to a synced temporary file is an atomic create-if-absent."""

import errno
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from linserve.errors import Unavailable
from linserve.store.backends.base import Unreadable, checked_key, last_listed, numbered

# Removing the temporary file of a writer that is only slow makes its write fail; it corrupts nothing.
ABANDONED_SECONDS = 600
# From this many numbered files on, an exponential search for the last is quicker than a listing.
MANY_FILES = 64
# The search ends with every small step, so that it passes over files that were removed by hand.
STEPS = (*(1 << power for power in range(16, 4, -1)), *range(16, 0, -1))


class Folder:
    is_disk = True

    def __init__(self, location: str) -> None:
        self.location = location
        self._root = Path(location).expanduser().absolute()
        self._in_use = False

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes | None:
        with self._faults("read"):
            try:
                with self._path(key).open("rb") as file:
                    file.seek(start)
                    data = file.read(length)
            except FileNotFoundError:
                self._require_presence()
                return None
        self._in_use = True
        return data

    def list(self, folder: str, after: str = "") -> list[str]:
        with self._faults("read"):
            try:
                names = os.listdir(self._path(folder))  # noqa: PTH208 (a Path for each of 1,000 names is slow)
            except FileNotFoundError:
                self._require_presence()
                return []
        self._in_use = True
        return sorted([name for name in names if name > after and name[0] != "."])

    def last_number(self, folder: str, known: int) -> int:
        last = max(known, MANY_FILES)
        # Opening the folder also makes an NFS client forget which names it has found absent.
        with suppress(OSError), _opened(self._path(folder)) as descriptor:

            def exists(number: int) -> bool:
                return os.access(numbered(number), os.F_OK, dir_fd=descriptor)

            if exists(last):
                while step := next((step for step in STEPS if exists(last + step)), 0):
                    last += step
                return last
        return last_listed(self, folder, known)

    def create(self, key: str, data: bytes) -> bool:
        path = self._path(key)
        with self._faults("write to"):
            self._require_presence()
            if path.exists():
                return False
            with self._temporary(data) as temporary:
                created = self._link(temporary, path)
        self._in_use = True
        return created

    def replace(self, key: str, data: bytes) -> None:
        path = self._path(key)
        with self._faults("write to"):
            self._require_presence()
            self._make_folder(path.parent)
            with self._temporary(data) as temporary:
                temporary.replace(path)
            _sync(path.parent)

    def delete(self, key: str) -> None:
        path = self._path(key)
        with self._faults("write to"):
            self._require_presence()
            path.unlink(missing_ok=True)
        if "/" in key:
            # As on S3, a folder exists only while it holds something.
            with suppress(OSError):
                path.parent.rmdir()

    def _path(self, key: str) -> Path:
        return self._root / checked_key(key)

    def _require_presence(self) -> None:
        """A folder that was in use and is now gone or bare (unmounted, say) is an outage, not an empty store."""
        # Read before the folder is, because another thread may make the first object in between.
        was_in_use, present = self._in_use, False
        with suppress(FileNotFoundError), os.scandir(self._root) as entries:
            present = any(entries)
        if was_in_use and not present:
            raise Unavailable(
                f"The store {self.location} has vanished. Bring it back, or restart to begin an empty one.",
                "store_unavailable",
            )
        if present:
            self._in_use = True

    def _make_folder(self, folder: Path) -> None:
        if not folder.exists():
            # The store may have vanished since the write began, and must not be made anew.
            self._require_presence()
            self._make_folder(folder.parent)
            with suppress(FileExistsError):
                folder.mkdir()
            _sync(folder.parent)

    def _link(self, temporary: Path, path: Path) -> bool:
        while True:
            self._make_folder(path.parent)
            try:
                os.link(temporary, path)
            except OSError as error:
                # Over NFS a link can succeed and still report an error, so look.
                if not _same_file(temporary, path):
                    if isinstance(error, FileExistsError):
                        return False
                    if isinstance(error, FileNotFoundError) and temporary.exists() and not path.parent.is_symlink():
                        continue  # A delete has just removed the empty folder.
                    raise
            with suppress(FileNotFoundError):
                _sync(path.parent)
            return True

    @contextmanager
    def _temporary(self, data: bytes) -> Iterator[Path]:
        folder = self._root / ".tmp"
        self._make_folder(folder)
        _remove_abandoned(folder)
        path = folder / secrets.token_hex(16)
        try:
            with path.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            yield path
        finally:
            with suppress(OSError):
                path.unlink()

    @contextmanager
    def _faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            message = f"Cannot {action} the store {self.location}: {error.strerror}."
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise Unavailable(
                    f"{message} Free some space, for example with `linserve prune`.", "store_full"
                ) from error
            kind = Unreadable if action == "read" else Unavailable
            raise kind(f"{message} Check the folder and its permissions.", "store_unavailable") from error


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except FileNotFoundError:
        return False


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _sync(folder: Path) -> None:
    with _opened(folder) as descriptor:
        os.fsync(descriptor)


def _remove_abandoned(folder: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                path.unlink()
