"""Counts that a server's processes keep in shared files, and that any of them can read.

prometheus-client's multiprocess mode does this job at about the cost of the prediction being counted, and
leaves a file behind for each dead worker. Here a count is one addition to mapped memory, and a new process carries on
in a dead one's file, so totals survive kill -9 and there are never more files than live processes.

A file is a run of pages, a page a run of records: the key's size, the count of numbers, the key, the numbers.
"""

import itertools
import json
import mmap
import os
import struct
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from linserve.server.processes.run_folder import try_lock

Key = tuple[str, ...]
Numbers: TypeAlias = "memoryview[float]"

PAGE = 1 << 16
HEADER = struct.Struct("II")


class Tally:
    """It claims its file on first use, so it may be made before a fork."""

    def __init__(self, run_dir: Path) -> None:
        self._folder = run_dir
        self._lock = threading.Lock()
        self._series: dict[Key, Numbers] = {}
        self._file: int | None = None
        self._size = 0
        self._free = memoryview(b"")

    def series(self, key: Key, size: int) -> Numbers:
        """This process's `size` numbers under `key`. The GIL makes `numbers[i] += x` safe between threads."""
        if key not in self._series:
            with self._lock:
                try:
                    self._open(key, size)
                except OSError:
                    # On a full disk, losing a count is better than failing the request.
                    return memoryview(bytearray(8 * size)).cast("d")
        return self._series[key]

    def read(self) -> Iterator[tuple[Key, Numbers]]:
        """Every process's series. A key comes once for each process that has counted under it."""
        for path in self._folder.glob("tally-*"):
            content = memoryview(path.read_bytes())
            for start in range(0, len(content) - PAGE + 1, PAGE):
                yield from _records(content[start : start + PAGE])[0].items()

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _open(self, key: Key, size: int) -> None:
        if self._file is None:
            self._file = self._claim()
            while os.fstat(self._file).st_size >= self._size + PAGE:
                self._map_page(self._file)
        if key in self._series:
            return
        text = json.dumps(key).encode()
        text += b" " * (-len(text) % 8)
        end = HEADER.size + len(text) + 8 * size
        if len(self._free) < end + HEADER.size:
            # Real bytes, since touching a hole in a mapped file on a full disk kills the process.
            if os.pwrite(self._file, bytes(PAGE), self._size) < PAGE:
                raise OSError("no room for a page")
            self._map_page(self._file)
        record, self._free = self._free[:end], self._free[end:]
        record[HEADER.size :] = text + bytes(8 * size)
        # The header comes last, so that nobody reads half a record.
        record[: HEADER.size] = HEADER.pack(len(text), size)
        self._series[key] = record[end - 8 * size :].cast("d")

    def _claim(self) -> int:
        """The first file that no live process holds."""
        files = (try_lock(self._folder / f"tally-{number}") for number in itertools.count())
        return next(file for file in files if file is not None)

    def _map_page(self, file: int) -> None:
        series, self._free = _records(memoryview(mmap.mmap(file, PAGE, offset=self._size)))
        self._series |= series
        self._size += PAGE


def _records(page: memoryview) -> tuple[dict[Key, Numbers], memoryview]:
    """A page's series, and the free space after them."""
    series = {}
    while (header := HEADER.unpack_from(page))[0]:
        numbers = HEADER.size + header[0]
        end = numbers + 8 * header[1]
        series[tuple(json.loads(bytes(page[HEADER.size : numbers])))] = page[numbers:end].cast("d")
        page = page[end:]
    return series, page
