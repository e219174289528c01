"""Arrays wait in memory up to a budget, and past it in a temporary file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from linserve.errors import Unavailable

SLAB_BYTES = 2**25


class Spilled(NamedTuple):
    """Where an array lies in the temporary file."""

    descriptor: int
    offset: int
    length: int
    dtype: np.dtype[Any]


Kept = NDArray[Any] | Spilled


class Spool:
    """Temporary storage for arrays.

    One thread keeps, and any number fetch. The file has no name, and goes when `stack` closes.
    """

    def __init__(self, stack: ExitStack, budget: float) -> None:
        self._stack = stack
        self._room = budget
        self._slab = np.empty(0, np.uint8)
        self._file: IO[bytes] | None = None

    def keep(self, vector: NDArray[Any]) -> Kept:
        self._room -= vector.nbytes
        if self._room >= 0:
            return vector if self._room == np.inf else self._in_slab(vector)
        with scratch_space():
            if self._file is None:
                self._file = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            offset = self._file.tell()
            self._file.write(np.ascontiguousarray(vector).data)
            self._file.flush()
        return Spilled(self._file.fileno(), offset, len(vector), vector.dtype)

    def _in_slab(self, vector: NDArray[Any]) -> NDArray[Any]:
        """A copy in one of a few large allocations. Those get huge pages, and the reader can reuse its own memory."""
        size = -(-vector.nbytes // 8) * 8
        if size > len(self._slab):
            self._slab = np.empty(max(size, SLAB_BYTES), np.uint8)
        kept, self._slab = self._slab[: vector.nbytes].view(vector.dtype), self._slab[size:]
        kept[:] = vector
        return kept


def fetch(kept: Kept) -> NDArray[Any]:
    if not isinstance(kept, Spilled):
        return kept
    vector = np.empty(kept.length, kept.dtype)
    fetch_into(kept, vector)
    return vector


def fetch_into(kept: Kept, vector: NDArray[Any]) -> None:
    """Copy into a contiguous `vector`. The file is read, not mapped, so it never counts as the process's memory."""
    if not isinstance(kept, Spilled):
        vector[:] = kept
    elif os.preadv(kept.descriptor, [vector.data.cast("B")], kept.offset) != vector.nbytes:
        raise Unavailable("The temporary copy of the table was cut short.", "no_scratch_space")


@contextmanager
def scratch_space() -> Iterator[None]:
    """Explains a failure to write a temporary file."""
    try:
        yield
    except OSError as error:
        message = f"Cannot write a temporary copy of the table: {error.strerror}. Set TMPDIR to a folder with room."
        raise Unavailable(message, "no_scratch_space") from None
