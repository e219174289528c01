"""Served rows wait in a worker's memory for a moment, until a side process writes them to the store as Parquet."""

import itertools
import logging
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from time import monotonic, time_ns
from typing import Any

import numpy as np

from linserve.arrays import Matrix
from linserve.errors import Busy, LinserveError, NotFound, Unavailable
from linserve.feedback.batches import AnsweredRows, VersionSummary
from linserve.feedback.ids import numbered_ids, sampled
from linserve.model.card import Label
from linserve.model.prediction import Prediction
from linserve.server import logs
from linserve.server.feedback import tasks
from linserve.server.feedback.naming import Unseen, of_rows
from linserve.server.models.cache import LoadedModel
from linserve.server.monitoring.metrics import ServerMetrics
from linserve.server.processes.offload import offload
from linserve.server.processes.run_folder import shared_memory
from linserve.server.settings import Settings
from linserve.store.recording import Recording
from linserve.store.traffic import new_token

RECORDED_ROWS = "linserve_recorded_rows_total"
WRITTEN, DROPPED = "written", "dropped"
TICK = 0.1
# Rows are written once they have waited this many seconds, or once they take this share of the buffer.
WRITE_AFTER, WRITE_FROM = 2, 1 / 8
# The seconds that a stopping worker goes on trying to write, and that a reader waits for the workers' rows.
LAST_TRIES, READER_PATIENCE = 8, 5
# What Python's objects take for each request, row, unseen level and new id, beside their figures and characters.
REQUEST_BYTES, ROW_BYTES, LEVEL_BYTES, MADE_ID_BYTES = 192, 32, 112, 96
# In shared memory: when a reader last asked for all rows, and then since when each worker has held some.
ASKED, WORKER_SLOTS = 0, 255


class Buffer:
    """One version's unwritten rows. A request is kept as four plain values, which take least time and memory.

    They are its time, its ids with a line break between them (no id holds one), and its cells and scores as bytes.
    """

    def __init__(self, loaded: LoadedModel, generation: int) -> None:
        self.loaded, self.generation, self.token, self.started = loaded, generation, new_token(), monotonic()
        self.size = 0
        self.requests: list[Any] = []
        self.predictions: list[Label] = []
        self.unseen: dict[str, dict[int, str]] = {}

    @property
    def rows(self) -> int:
        return len(self.predictions)

    def add_unseen(self, unseen: Unseen) -> None:
        """Keep the texts of the rows that are about to be added."""
        for name, texts in unseen.items():
            self.unseen.setdefault(name, {}).update({self.rows + row: text for row, text in texts.items()})

    def batch(self) -> AnsweredRows:
        model, (times, ids, cells, scores) = self.loaded.model, (self.requests[at::4] for at in range(4))
        counts = np.fromiter(map(len, scores), np.int64) // model.parameters.intercept.nbytes
        return AnsweredRows(
            VersionSummary.of(model),
            model.card.inputs,
            "\n".join(ids).split("\n"),
            np.repeat(times, counts) // 1000,
            np.frombuffer(b"".join(cells)).reshape(self.rows, len(model.card.inputs)),
            self.predictions,
            np.frombuffer(b"".join(scores)).reshape(self.rows, -1),
            self.unseen,
        )


class Recorder:
    """Buffers answered rows, and writes them to the store.

    Make it before the workers fork, and `start` it in each. What does not fit in its memory is dropped.
    """

    def __init__(self, settings: Settings, run_dir: Path, metrics: ServerMetrics) -> None:
        self._store = settings.store
        self._limit = settings.record_buffer_bytes
        self._run_dir = run_dir
        self._metrics = metrics
        self._shared = memoryview(shared_memory(run_dir / "recorder", 8 * (1 + WORKER_SLOTS))).cast("d")
        self._filling: dict[LoadedModel, Buffer] = {}
        self._full: list[Buffer] = []
        self._held = 0
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._retry_at, self._is_failing = 0.0, False
        self.start()

    def start(self) -> None:
        self._slot = 1 + os.getpid() % WORKER_SLOTS
        self._request_ids = map(f"r{os.urandom(8).hex()}_{{}}".format, itertools.count())

    def name_rows(
        self, given: Sequence[str | None] | None, request_id: str | None, rows: int
    ) -> tuple[str | None, list[str] | None]:
        """The request's id, if any row is named after it, and every row's id; None if there is no room for them."""
        if given is not None and None not in given:
            return None, list(given)  # type: ignore[arg-type]
        if rows * MADE_ID_BYTES > self._limit:
            return None, None
        request_id = request_id or next(self._request_ids)
        made = numbered_ids(request_id, rows)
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
        lines = "\n".join(ids)
        size = REQUEST_BYTES + len(lines) + len(ids) * ROW_BYTES + cells.nbytes + answer.scores.nbytes
        if unseen:
            size += sum(LEVEL_BYTES + len(text) for texts in unseen.values() for text in texts.values())
        if self._held + size > self._limit:
            return self._count(loaded, DROPPED, len(ids))
        with self._lock:
            buffer = self._filling.get(loaded) or self._begin(loaded, recording)
            if unseen:
                buffer.add_unseen(unseen)
            buffer.requests += time_ns(), lines, cells.tobytes(), answer.scores.tobytes()
            buffer.predictions += answer.predictions.tolist()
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
        # An older time was left by a worker that was killed, or that cannot reach the store.
        oldest = asked - WRITE_AFTER - READER_PATIENCE
        while monotonic() < asked + READER_PATIENCE and any(oldest < since <= asked for since in self._shared[1:]):
            time.sleep(0.01)

    def close(self) -> None:
        """Write what is left. A signal handler may call this, so it takes no lock in the calling thread."""
        if not self._held:
            return
        deadline = monotonic() + LAST_TRIES

        def drain() -> None:
            while self._held and monotonic() < deadline:
                self._write()
                time.sleep(TICK if self._held else 0)

        thread = threading.Thread(target=drain, daemon=True)
        thread.start()
        thread.join(LAST_TRIES)
        for buffer in [*self._full, *self._filling.values()]:
            self._count(buffer.loaded, DROPPED, buffer.rows)
            logs.event("records_lost", logging.ERROR, model=buffer.loaded.identity.name, rows=buffer.rows)

    def _begin(self, loaded: LoadedModel, recording: Recording) -> Buffer:
        buffer = self._filling[loaded] = Buffer(loaded, recording.generation)
        self._shared[self._slot] = self._oldest()
        return buffer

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
        name = buffer.loaded.identity.name
        try:
            arguments = (self._store, name, buffer.generation, buffer.batch(), buffer.token)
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
