"""Request bodies that are sent with a Content-Encoding."""

import zlib
from typing import Protocol

from linserve.errors import Malformed, quoted

WINDOW_BITS = {"gzip": 16 + zlib.MAX_WBITS, "x-gzip": 16 + zlib.MAX_WBITS, "deflate": zlib.MAX_WBITS}
CHUNK = 64 << 10


class Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


def decompressed(sent: Stream, content_encoding: str, *, joined: bool = False) -> Stream:
    """The body without its coding. Only as much is unpacked as is read, so the reader's limit bounds the work.

    With `joined`, it may be several streams end to end, and padded with zeros, as a gzip file may. Each costs some
    Python, however little it holds, which is too much for an event loop.
    """
    coding = content_encoding.strip().lower()
    if coding in ("", "identity"):
        return sent
    if coding not in WINDOW_BITS:
        raise Malformed(f"Content-Encoding {quoted(coding)} is not supported. Use gzip or deflate.", "bad_encoding")
    return _Inflating(sent, coding, joined)


class _Inflating:
    def __init__(self, sent: Stream, coding: str, joined: bool) -> None:
        self._sent = sent
        self._coding = coding
        self._joined = joined
        self._zlib = zlib.decompressobj(WINDOW_BITS[coding])
        self._unread = b""

    def read(self, size: int, /) -> bytes:
        """`size` bytes, or fewer only at the end of a body that has proved whole."""
        pieces = []
        while size and (packed := self._unread or self._sent.read(CHUNK)):
            if self._zlib.eof:
                if not self._joined:
                    raise self._broken()
                self._unread = b""
                if not (packed := packed.lstrip(b"\0")):
                    continue
                self._zlib = zlib.decompressobj(WINDOW_BITS[self._coding])
            try:
                pieces.append(self._zlib.decompress(packed, size))
            except zlib.error:
                raise self._broken() from None
            self._unread = self._zlib.unused_data or self._zlib.unconsumed_tail
            size -= len(pieces[-1])
        if size and not self._zlib.eof:
            raise self._broken()
        return b"".join(pieces)

    def _broken(self) -> Malformed:
        return Malformed(f"The body is not one whole {self._coding} stream, as Content-Encoding says.", "bad_encoding")
