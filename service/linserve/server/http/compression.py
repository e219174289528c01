"""Request bodies that are sent with a Content-Encoding."""

import gzip
import zlib
from typing import Protocol

from linserve.errors import Malformed, quoted

CHUNK = 64 << 10


class Stream(Protocol):
    """A readable stream of bytes."""

    def read(self, size: int, /) -> bytes: ...


def decompressed(sent: Stream, content_encoding: str) -> Stream:
    """The body without its coding. Only as much is unpacked as is read, so the reader's limit bounds the work."""
    coding = content_encoding.strip().lower()
    if coding in ("", "identity"):
        return sent
    if coding in ("gzip", "x-gzip"):
        return _Checked(gzip.GzipFile(fileobj=sent, mode="rb"), coding)  # type: ignore[call-overload]
    if coding == "deflate":
        return _Checked(_ZlibFile(sent), coding)
    raise Malformed(f"Content-Encoding {quoted(coding)} is not supported. Use gzip or deflate.", "bad_encoding")


class _Checked:
    """A decompressing stream whose faults are raised as Malformed."""

    def __init__(self, stream: Stream, coding: str) -> None:
        self._stream = stream
        self._coding = coding

    def read(self, size: int, /) -> bytes:
        try:
            return self._stream.read(size)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            message = f"The body is not one whole {self._coding} stream, as Content-Encoding says."
            raise Malformed(message, "bad_encoding") from None


class _ZlibFile:
    """As GzipFile, for the zlib format, which HTTP calls deflate. The standard library has no such reader."""

    def __init__(self, sent: Stream) -> None:
        self._sent = sent
        self._zlib = zlib.decompressobj()

    def read(self, size: int, /) -> bytes:
        pieces = []
        while size and (packed := self._zlib.unconsumed_tail or self._sent.read(CHUNK)):
            pieces.append(self._zlib.decompress(packed, size))
            size -= len(pieces[-1])
            if self._zlib.unused_data:
                raise zlib.error
        if size and not self._zlib.eof:
            raise EOFError
        return b"".join(pieces)
