"""A file's bytes, unpacked and readable many times, and what kind of file they are."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

from linserve.errors import Invalid, Malformed
from linserve.tables import limits
from linserve.tables.spool import scratch_space


@dataclass(frozen=True)
class Content:
    data: Path | bytes
    label: str

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else self.data.stat().st_size

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.data) if isinstance(self.data, bytes) else open_file(self.data, self.label)

    def unpacked_limit(self, ratio: int) -> int:
        """Content in memory, such as a prediction request's body, gets no more than the floor."""
        return max(limits.UNPACKED_FLOOR, 0 if isinstance(self.data, bytes) else ratio * self.size)

    def head(self, size: int) -> bytes:
        with self.open() as stream:
            return stream.read(size)


def open_file(path: Path, label: str) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise Invalid(f"Cannot read {label}: {error.strerror}.", "unreadable_file") from None


def unpacked(content: Content, stack: ExitStack) -> Content:
    """`content` without its gzip wrapping, if it has one."""
    if content.head(2) != b"\x1f\x8b":
        return content
    with content.open() as packed, gzip.GzipFile(fileobj=packed) as stream:
        return copied(_inflated(stream, content), content.label, stack)


def spooled(stream: IO[bytes], label: str, stack: ExitStack) -> Content:
    """The rest of a stream that can be read only once, such as standard input."""
    return copied(iter(lambda: stream.read(limits.MIB), b""), label, stack)


def _inflated(stream: gzip.GzipFile, content: Content) -> Iterator[bytes]:
    limit = content.unpacked_limit(limits.GZIP_RATIO)
    try:
        while piece := stream.read(limits.MIB):
            if stream.tell() > limit:
                raise limits.too_large(content.label, limit, "If the file is sound, unpack it first.")
            yield piece
    except (OSError, EOFError, zlib.error):
        message = f"{content.label} is a gzip file that is damaged or cut short. Export it again."
        raise Malformed(message, "malformed_file") from None


def copied(pieces: Iterator[bytes], label: str, stack: ExitStack) -> Content:
    first, second = next(pieces, b""), next(pieces, b"")
    if not second:
        return Content(first, label)
    with scratch_space():
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="linserve-")), "table")
        with path.open("wb") as file:
            file.writelines(chain((first, second), pieces))
    return Content(path, label)
