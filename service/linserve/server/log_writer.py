"""A log handler that never makes the server wait for whoever reads its pipe, socket or terminal."""

import logging
import os
import select
import threading
from collections import deque
from collections.abc import Callable

BUFFER_BYTES = 1 << 20
# How long a process that is ending waits for its last lines to be read.
FLUSH_TIMEOUT = 0.5


class NonBlockingHandler(logging.Handler):
    """A thread writes the lines. Those that do not fit in its buffer are dropped, and a line then says how many.

    O_NONBLOCK would not do, since it would also apply to every other program that has the stream open.
    """

    def __init__(self, fd: int) -> None:
        super().__init__()
        self.on_drop: Callable[[int], None] = lambda lines: None
        self._fd = fd
        self._start()
        os.register_at_fork(after_in_child=self._start)

    def emit(self, record: logging.LogRecord) -> None:
        line = self._line(record)
        with self._changed:
            if self._size > BUFFER_BYTES:
                self._unreported += 1
                self.on_drop(1)
            else:
                self._add(line)

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, FLUSH_TIMEOUT)

    def _start(self) -> None:
        self._changed = threading.Condition()
        self._lines: deque[bytes] = deque()
        # The bytes that wait or are being written.
        self._size = 0
        self._unreported = 0
        threading.Thread(target=self._write_forever, name="log-writer", daemon=True).start()

    def _line(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(errors="backslashreplace")

    def _add(self, line: bytes) -> None:
        self._lines.append(line)
        self._size += len(line)
        self._changed.notify_all()

    def _write_forever(self) -> None:
        while True:
            batch = self._next_batch()
            lost = self._write(batch).count(b"\n")
            with self._changed:
                self._size -= len(batch)
                self._changed.notify_all()
                if lost:
                    self.on_drop(lost)
                elif self._unreported and not self._lines:
                    self._add(self._line(_drop_report(self._unreported)))
                    self._unreported = 0

    def _next_batch(self) -> bytes:
        """Whole lines, up to the size that a pipe keeps apart from other processes' writes."""
        with self._changed:
            self._changed.wait_for(lambda: self._lines)
            batch = self._lines.popleft()
            while self._lines and len(batch) + len(self._lines[0]) <= select.PIPE_BUF:
                batch += self._lines.popleft()
            return batch

    def _write(self, text: bytes) -> bytes:
        """Returns what could not be written, as when the reader has gone."""
        while text:
            try:
                text = text[os.write(self._fd, text) :]
            except BlockingIOError:
                select.select([], [self._fd], [])
            except OSError:
                break
        return text


def _drop_report(lines: int) -> logging.LogRecord:
    return logging.makeLogRecord({"msg": "log_lines_dropped", "levelname": "WARNING", "fields": {"lines": lines}})
