"""Counters that a server's processes keep in one shared file, and that any of them can read.

prometheus-client's multiprocess mode does this job at about the cost of the prediction being counted, and
leaves a file behind for each dead worker. Here a count is one addition to mapped memory, and a new process carries on
in a dead one's pages, so totals survive kill -9 and the file does not grow with restarts.

The file is a run of pages. A page has its writer's process id, and then records: the key's size, the count of numbers,
the key, the numbers.
"""

import json
import mmap
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import psutil

from linserve.server.processes.run_folder import locked, shared_file

Key = tuple[str, ...]
Numbers: TypeAlias = "memoryview[float]"

PAGE = 1 << 16
WRITER = struct.Struct("Q")
HEADER = struct.Struct("II")


class SharedCounters:
    """Counters in memory that the server's processes share.

    Make it before the server's other processes start. Each takes pages of its own when it first counts.
    """

    def __init__(self, run_dir: Path) -> None:
        self._file = shared_file(run_dir / "counters")
        self._series: dict[Key, Numbers] = {}
        self._free = memoryview(b"")

    def series(self, key: Key, size: int) -> Numbers:
        """This process's `size` numbers under `key`. The GIL makes `numbers[i] += x` safe between threads."""
        if key not in self._series:
            try:
                with locked(self._file):
                    self._add(key, size)
            except OSError:
                # On a full disk, losing a count is better than failing the request.
                return memoryview(bytearray(8 * size)).cast("d")
        return self._series[key]

    def read(self) -> Iterator[tuple[Key, Numbers]]:
        """Every process's series. A key comes once for each process that has counted under it."""
        for start in self._page_starts():
            yield from _records(memoryview(os.pread(self._file, PAGE, start)))[0].items()

    def _page_starts(self) -> range:
        return range(0, os.fstat(self._file).st_size - PAGE + 1, PAGE)

    def _add(self, key: Key, size: int) -> None:
        if not self._series:
            self._adopt_pages()
        if key in self._series:
            return
        text = json.dumps(key).encode()
        text += b" " * (-len(text) % 8)
        end = HEADER.size + len(text) + 8 * size
        if len(self._free) < end + HEADER.size:
            start = PAGE * len(self._page_starts())
            # Real bytes, since touching a hole in a mapped file on a full disk kills the process.
            if os.pwrite(self._file, bytes(PAGE), start) < PAGE:
                raise OSError("no room for a page")
            self._map_page(start)
        record, self._free = self._free[:end], self._free[end:]
        record[HEADER.size :] = text + bytes(8 * size)
        # The header comes last, so that nobody reads half a record.
        record[: HEADER.size] = HEADER.pack(len(text), size)
        self._series[key] = record[end - 8 * size :].cast("d")

    def _adopt_pages(self) -> None:
        """Take over the pages of one process that has died."""
        writers = {start: WRITER.unpack(os.pread(self._file, WRITER.size, start))[0] for start in self._page_starts()}
        dead = next((pid for pid in writers.values() if not psutil.pid_exists(pid)), None)
        for start, pid in writers.items():
            if pid == dead:
                self._map_page(start)

    def _map_page(self, start: int) -> None:
        page = memoryview(mmap.mmap(self._file, PAGE, offset=start))
        WRITER.pack_into(page, 0, os.getpid())
        series, self._free = _records(page)
        self._series |= series


def _records(page: memoryview) -> tuple[dict[Key, Numbers], memoryview]:
    """A page's series, and the free space after them."""
    series, rest = {}, page[WRITER.size :]
    while (header := HEADER.unpack_from(rest))[0]:
        numbers = HEADER.size + header[0]
        end = numbers + 8 * header[1]
        series[tuple(json.loads(bytes(rest[HEADER.size : numbers])))] = rest[numbers:end].cast("d")
        rest = rest[end:]
    return series, rest
