"""A text file as stretches of whole lines, in UTF-8 and with \\n line endings, whatever the file itself uses."""

import io
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from linserve.errors import TooLarge
from linserve.tables import limits
from linserve.tables.sources.text import Text

# Bytes are counted this many at a time, so that the comparisons stay in the processor's cache.
COUNTED_BYTES = 2**18


class Stretch(NamedTuple):
    """`lines` are the numbers of the lines in `data`, which starts with the line break before the first of them."""

    data: bytes
    lines: range

    def texts(self) -> Iterator[str]:
        """Each line, with its line break."""
        return io.StringIO(self.data[1:].decode())


def stretches_of(text: Text, size: int, skipped_lines: int = 0) -> Iterator[Stretch]:
    """Stretches of about `size` bytes, after the file's first `skipped_lines`."""
    line, unfinished = 1, [b"\n"]
    for data, following in pairwise(chain(_with_line_feeds(text.utf8_pieces(size)), [None])):
        assert data is not None
        start = 0
        while line <= skipped_lines and (after := data.find(b"\n", start) + 1):
            line, start = line + 1, after
        if line <= skipped_lines:
            continue
        first_break = data.find(b"\n", start)
        if sum(map(len, unfinished)) + (len(data) if first_break < 0 else first_break) - start > limits.MAX_LINE_BYTES:
            raise long_line(text.content.label, line)
        if first_break < 0 and following is not None:
            unfinished.append(data[start:])
            continue
        end = len(data) if following is None else data.rfind(b"\n") + 1
        whole, unfinished = _ended(b"".join([*unfinished, memoryview(data)[start:end]])), [b"\n", data[end:]]
        if lines := range(line, line := line + count_byte(whole, b"\n") - 1):
            yield Stretch(whole, lines)


def _ended(lines: bytes) -> bytes:
    """With a closing line break, and without the Ctrl-Z with which DOS programs end a file."""
    lines = lines.removesuffix(b"\x1a\n").removesuffix(b"\x1a")
    return lines if lines.endswith(b"\n") else lines + b"\n"


def count_byte(data: bytes, byte: bytes) -> int:
    """As `data.count(byte)`, but several times as fast, and other threads can run meanwhile."""
    codes = np.frombuffer(data, np.uint8)
    parts = (codes[at : at + COUNTED_BYTES] for at in range(0, len(codes), COUNTED_BYTES))
    return sum(int(np.count_nonzero(part == ord(byte))) for part in parts)


def long_line(label: str, line: int) -> TooLarge:
    message = f"{label} line {line} is longer than {limits.MAX_LINE_BYTES // limits.MIB} MiB. Put each row on a line."
    return TooLarge(message, "line_too_long", line=line)


def _with_line_feeds(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The pieces with \\n for each \\r\\n and \\r, even where a piece ends between the two."""
    after_return = False
    for piece in filter(None, pieces):
        data, after_return = piece.removeprefix(b"\n" * after_return), piece.endswith(b"\r")
        yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
