"""Where a command writes. A file appears whole or not at all."""

import gzip
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from linserve.errors import Invalid, Unavailable, quoted


@contextmanager
def destination(path: Path | None) -> Iterator[tuple[Any, bool]]:
    """A binary file, and whether a failure leaves no trace of what was written. A .gz name compresses."""
    if path is None:
        yield sys.stdout.buffer, False
        sys.stdout.buffer.flush()
        return
    try:
        is_stream = path.exists() and not path.is_file()
        with path.open("wb") if is_stream else _replacing(path.resolve()) as file:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", 4, file) as packed:
                    yield packed, not is_stream
            else:
                yield file, not is_stream
    except OSError as error:
        wrong_path = isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError | PermissionError)
        message = f"Cannot write {quoted(path, 200)}: {error.strerror or error}."
        raise (Invalid if wrong_path else Unavailable)(message, "unwritable_file") from None


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".linserve-{secrets.token_hex(6)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(stat.S_IMODE(path.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
