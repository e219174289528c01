"""A value that one of a server's processes writes and the others read."""

import os
import pickle
import struct
from contextlib import suppress
from typing import Generic, TypeVar

from xxhash import xxh3_64_intdigest

Value = TypeVar("Value")

_HEADER = struct.Struct("QQ")


class SharedValue(Generic[Value]):
    """A pickle in a private file, behind its checksum and length. Writers must exclude each other.

    Readers need no lock: a write that is under way, or that a kill or a full disk cut short, reads as None.
    `checksum` identifies the value that this process last read or wrote.
    """

    def __init__(self, file: int) -> None:
        self.checksum = 0
        self._file = file
        self._value: Value | None = None

    def read(self) -> Value | None:
        """The same object for as long as the file holds the same value."""
        checksum, length = self._header()
        if checksum != self.checksum:
            data = os.pread(self._file, min(length, os.fstat(self._file).st_size), _HEADER.size)
            if xxh3_64_intdigest(data) != checksum:
                return None
            self._value, self.checksum = pickle.loads(data), checksum
        return self._value

    def write(self, value: Value) -> None:
        """`value` must not change afterwards, because writing the same object again is skipped."""
        if value is self._value and self._header()[0] == self.checksum:
            return
        data = pickle.dumps(value)
        self._value, self.checksum = value, xxh3_64_intdigest(data)
        with suppress(OSError):
            # The header comes last, so that it never vouches for data that is not all there.
            if os.pwrite(self._file, data, _HEADER.size) == len(data):
                os.pwrite(self._file, _HEADER.pack(self.checksum, len(data)), 0)

    def _header(self) -> tuple[int, int]:
        return _HEADER.unpack(os.pread(self._file, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))
