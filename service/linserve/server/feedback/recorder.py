"""Served rows wait in a worker's memory for a moment, until a side process writes them to the store as Parquet."""

import itertools
import logging
import os
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from time import monotonic, sleep, time

import numpy as np

from linserve.arrays import Matrix
from linserve.errors import Busy, LinserveError, NotFound, Unavailable
from linserve.feedback.batches import VersionSummary
from linserve.feedback.ids import sampled
from linserve.model.card import Label
from linserve.model.prediction import Prediction
from linserve.server import logs
from linserve.server.feedback import tasks
from linserve.server.feedback.naming import Unseen, of_rows
from linserve.server.feedback.packing import pack_time, unpack, with_unseen
from linserve.server.models.cache import LoadedModel
from linserve.server.monitoring.metrics import ServerMetrics
from linserve.server.processes.offload import offload
from linserve.server.processes.run_folder import claim, shared_file, shared_memory
from linserve.server.settings import Settings
from linserve.store.recording import Recording
from linserve.store.traffic import new_token

RECORDED_ROWS = "linserve_recorded_rows_total"
WRITTEN, DROPPED = "written", "dropped"
TICK = 0.1
# Rows are written once they have waited this many seconds, or once they take this share of the buffer.
WRITE_AFTER, WRITE_FROM = 2, 1 / 8
# The seconds that a stopping worker goes on trying to write, and that a reader waits for the workers' rows.
LAST_TRIES, READER_PATIENCE = 8, 10
# What each row takes besides once it is unpacked, and what Python's text takes for each id that the server makes.
ROW_BYTES, MADE_ID_BYTES = 112, 96
# In shared memory: when a reader last asked for all rows, and then since when each worker has held some.
ASKED, WORKER_SLOTS = 0, 255


class Buffer:
    """One version's unwritten rows, in the form that `unpack` reads. They count as `size` bytes against the limit."""

    def __init__(self, loaded: LoadedModel, generation: int) -> None:
        self.loaded, self.generation, self.token, self.started = loaded, generation, new_token(), monotonic()
        self.figures, self.lines, self.size = bytearray(), bytearray(), 0
        self.labels: list[Label] = []

    @property
    def rows(self) -> int:
        return self.lines.count(b"\n")


class Recorder:
    """Buffers answered rows, and writes them to the store.

    Make it before the workers fork, and `start` it in each. What does not fit in its memory is dropped.
    """

    def __init__(self, settings: Settings, run_dir: Path, metrics: ServerMetrics) -> None:
        self._store = settings.store
        self._limit = settings.record_buffer_bytes
        self._run_dir = run_dir
        self._metrics = metrics
        self._file = shared_file(run_dir / "recorder")
        self._shared = memoryview(shared_memory(run_dir / "recorder", 8 * (1 + WORKER_SLOTS))).cast("d")
        self._filling: dict[LoadedModel, Buffer] = {}
        self._full: list[Buffer] = []
        self._held = 0
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._retry_at, self._is_failing = 0.0, False
        self.start()

    def start(self) -> None:
        """Take a slot that no living worker has. Readers then stop waiting for a killed worker that had it."""
        self._slot = next((slot for slot in range(1, WORKER_SLOTS) if claim(self._file, slot)), WORKER_SLOTS)
        self._shared[self._slot] = self._oldest()
        self._id_prefix, self._requests = f"r{os.urandom(8).hex()}", itertools.count()

    def name_rows(
        self, given: Sequence[str | None] | None, request_id: str | None, rows: int
    ) -> tuple[str | None, list[str] | None]:
        """The request's id, if any row is named after it, and every row's id; None if there is no room for them.

        A lone row that came without an id takes the request's, and several take that with -0, -1 and on.
        """
        if given is not None and None not in given:
            return None, list(given)  # type: ignore[arg-type]
        request_id = request_id or f"{self._id_prefix}_{next(self._requests)}"
        if rows == 1:
            return request_id, [request_id]
        if rows * MADE_ID_BYTES > self._limit:
            return None, None
        made = [f"{request_id}-{row}" for row in range(rows)]
        return request_id, made if given is None else [own or other for own, other in zip(given, made, strict=True)]

    def offer(
        self,
        loaded: LoadedModel,
        recording: Recording,
        ids: list[str] | None,
        cells: Matrix,
        answer: Prediction,
        unseen: Unseen,
    ) -> None:
        """Keep a request's rows, or those of them that are in the recorded share. It never waits or raises."""
        if not ids:
            return self._count(loaded, DROPPED, round(len(cells) * recording.share))
        if recording.share < 1 and len(rows := sampled(ids, recording.share)) < len(ids):
            if not rows:
                return None
            ids, cells, unseen = [ids[row] for row in rows], cells[rows], of_rows(unseen, rows)
            answer = Prediction(answer.predictions[rows], answer.scores[rows])
        if unseen:
            ids = with_unseen(ids, unseen)
        if (count := len(ids)) == 1:
            figures = pack_time(time()) + cells.tobytes() + answer.scores.tobytes()
            lines = (ids[0] + "\n").encode()
        elif self._held + cells.nbytes > self._limit:
            return self._count(loaded, DROPPED, count)
        else:
            figures = np.column_stack((np.full(count, time()), cells, answer.scores)).tobytes()
            lines = "\n".join([*ids, ""]).encode()
        labels = answer.predictions.tolist() if loaded.model.card.classes else None
        size = len(figures) + len(lines) + count * ROW_BYTES
        if self._held + size > self._limit:
            return self._count(loaded, DROPPED, count)
        while loaded not in self._filling:
            self._begin(loaded, recording)
        # Threads take turns only at a call or a loop. There is none from here on, so this needs no lock.
        buffer = self._filling[loaded]
        buffer.figures += figures
        buffer.lines += lines
        if labels:
            buffer.labels += labels
        buffer.size += size
        self._held += size
        return None

    def write_if_due(self) -> None:
        started = self._oldest()
        if started and monotonic() >= self._retry_at:
            is_due = started <= max(monotonic() - WRITE_AFTER, self._shared[ASKED])
            if is_due or self._held > WRITE_FROM * self._limit:
                self._write()

    def wait_for_workers(self) -> None:
        """Have every worker write what it holds, so that a caller finds the rows that it has just sent."""
        asked = self._shared[ASKED] = monotonic()
        # An older time was left by a worker that has not been replaced, or that cannot reach the store.
        oldest = asked - WRITE_AFTER - READER_PATIENCE
        while monotonic() < asked + READER_PATIENCE and any(oldest < since <= asked for since in self._shared[1:]):
            sleep(0.01)

    def close(self) -> None:
        """Write what is left. A signal handler may call this, so it takes no lock in the calling thread."""
        if not self._held:
            return
        deadline = monotonic() + LAST_TRIES

        def drain() -> None:
            while self._held and monotonic() < deadline:
                self._write()
                sleep(TICK if self._held else 0)

        thread = threading.Thread(target=drain, daemon=True)
        thread.start()
        thread.join(LAST_TRIES)
        for buffer in [*self._full, *self._filling.values()]:
            self._count(buffer.loaded, DROPPED, buffer.rows)
            logs.event("records_lost", logging.ERROR, model=buffer.loaded.identity.name, rows=buffer.rows)

    def _begin(self, loaded: LoadedModel, recording: Recording) -> None:
        with self._lock:
            self._filling.setdefault(loaded, Buffer(loaded, recording.generation))
            self._shared[self._slot] = self._oldest()

    def _oldest(self) -> float:
        return min((buffer.started for buffer in [*self._full, *self._filling.values()]), default=0.0)

    def _write(self) -> None:
        with self._writing:
            with self._lock:
                # While a version's last write is to be tried again, its further rows gather in one buffer.
                waiting = {buffer.loaded for buffer in self._full}
                self._full += [self._filling.pop(loaded) for loaded in list(self._filling) if loaded not in waiting]
            for buffer in list(self._full):
                is_done = self._try_to_write(buffer)
                with self._lock:
                    self._full.remove(buffer)
                    self._full += [] if is_done else [buffer]
                    self._held -= buffer.size * is_done
                    self._shared[self._slot] = self._oldest()
                if not is_done:
                    self._retry_at = monotonic() + WRITE_AFTER
                    break

    def _try_to_write(self, buffer: Buffer) -> bool:
        """False if the buffer is to be tried again. Its token makes that safe when this try did reach the store."""
        if not buffer.size:
            return True
        name, model = buffer.loaded.identity.name, buffer.loaded.model
        try:
            packed = buffer.figures, buffer.lines, buffer.labels
            batch = partial(unpack, VersionSummary.of(model), model.card.inputs, *packed)
            arguments = (self._store, name, buffer.generation, batch, buffer.token)
            offload(self._run_dir, tasks.write_records, *arguments, pool="recorder")
        except NotFound:
            return True  # The model has been deleted.
        except LinserveError as error:
            may_pass = isinstance(error, Unavailable | Busy)
            if not (may_pass and self._is_failing):
                logs.event("recording_failed", logging.ERROR, model=name, code=error.code, reason=error.message)
            self._is_failing = may_pass
            if not may_pass:
                self._count(buffer.loaded, DROPPED, buffer.rows)
            return not may_pass
        self._is_failing = False
        self._count(buffer.loaded, WRITTEN, buffer.rows)
        return True

    def _count(self, loaded: LoadedModel, status: str, rows: int) -> None:
        self._metrics.counters.series((RECORDED_ROWS, loaded.identity.name, status), 1)[0] += rows
