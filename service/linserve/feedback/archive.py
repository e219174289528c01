"""A model's records and outcomes as Parquet files, which any number of processes read, write, merge and erase from.

A file is replaced by writing its successor first, so a kill can repeat rows but never loses one. Readers count
repeated rows once.

An erasure first leaves the hashes of its ids in the store, and then rewrites the files that it finds. Every writer
applies the stored erasures before it writes and again afterwards. So either the erasure sees the new file, or its
writer sees the erasure. Deleting the model is guarded in the same way.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.errors import NotFound, quoted
from linserve.feedback.batches import VersionSummary
from linserve.feedback.upkeep import FILE_CELLS, grouped, mergeable
from linserve.model.hashing import hash_texts
from linserve.store import Reference, Store, Unreadable
from linserve.store.backends.base import Damaged, each
from linserve.store.traffic import ERASURES, OUTCOMES, RECORDS, REPORTS, VERSIONS, File, TrafficFiles, new_token, now

TIME = pl.Datetime("us", "UTC")
# Small files are fetched together.
FILES_AT_A_TIME = 64


class Archive:
    """Every row has an `id`, and the time at which it was `received`."""

    def __init__(self, store: Store, files: TrafficFiles) -> None:
        self.store = store
        self.files = files
        self._erased: dict[File, NDArray[np.uint64]] = {}

    def frames(self, kind: str) -> Iterator[pl.DataFrame]:
        """The rows that have not expired, a file at a time. Rows that are merged meanwhile may come twice."""
        cutoff = self.files.cutoff
        for file, data in self._contents(kind, cutoff):
            frame = self._parse(file, data)
            if (frame := frame.filter(received(frame) >= cutoff)).height:
                yield frame

    def write(self, kind: str, frame: pl.DataFrame, version: int = 0, token: str | None = None) -> None:
        """Store the rows durably. Repeating a write with the same `token` adds nothing."""
        token = token or new_token()
        for number, rows in enumerate(frame.iter_slices(max(1, FILE_CELLS // frame.width))):
            self._write_file(kind, rows, version, f"{token}{number}")
        self._require_model()

    def write_summary(self, summary: VersionSummary) -> None:
        file = self.files.file(VERSIONS, version=summary.version)
        if self.files.get(file) is None:
            self.files.create(file, msgspec.json.encode(self._unweighted(summary)))

    def summary(self, version: int) -> VersionSummary:
        file = self.files.file(VERSIONS, version=version)
        try:
            return msgspec.json.decode(self.files.get(file) or b"", type=VersionSummary)
        except msgspec.DecodeError:
            model = self.store.load(Reference(self.files.name, version), training_data=False)
            return self._unweighted(VersionSummary.of(model))

    def next_time(self, *kinds: str) -> int:
        """Now, but later than every stored row of these kinds, even if another server's clock is ahead."""
        return max([now(), *(file.latest + 1 for kind in kinds for file in self.files.files(kind))])

    def erase(self, ids: Sequence[str]) -> dict[str, int]:
        """Remove every row of these ids, and count them by kind. Rows of theirs that arrive later are kept."""
        erasure = self.files.file(ERASURES, self.next_time(RECORDS, OUTCOMES), token=new_token())
        self.files.create(erasure, hash_texts(ids).tobytes())
        return self.apply([erasure])

    def apply(self, erasures: Sequence[File]) -> dict[str, int]:
        """Remove the rows of these erasures from every file, and count them by kind."""
        removed = dict.fromkeys((RECORDS, OUTCOMES), 0)
        for kind in removed:
            for file, data in self._contents(kind, 0):
                if count := int(self._is_erased(self._parse(file, data, ["id", "received"]), erasures).sum()):
                    self.write(kind, self._parse(file, data), file.version)
                    self.files.delete([file])
                    removed[kind] += count
        if any(removed.values()):
            # The error of a day with a single row gives that row's outcome away.
            self.files.delete(self.files.files(REPORTS))
        return removed

    def erased_ids(self, erasures: Sequence[File]) -> NDArray[np.uint64]:
        """The hashes of the ids of one or more erasures."""
        for erasure in set(erasures).difference(self._erased):
            self._erased[erasure] = np.frombuffer(self.files.get(erasure) or b"", "<u8")
        return np.concatenate([self._erased[erasure] for erasure in erasures])

    def merge_small_files(self) -> None:
        for kind in (RECORDS, OUTCOMES):
            for group in mergeable(self.files, kind):
                self._merge(group)

    def _unweighted(self, summary: VersionSummary) -> VersionSummary:
        if not summary.is_weighted:
            return summary
        with suppress(NotFound, Unreadable):
            return summary.unweighted(self.store.sample(Reference(self.files.name, summary.version)))
        return summary.unweighted(None)

    def _merge(self, group: Sequence[File]) -> None:
        fetched = zip(group, each(self.files.backend, self.files.get, group), strict=True)
        frames = {file: self._parse(file, data) for file, data in fetched if data is not None}
        # Outcomes differ in type if the model's target has changed, and each type keeps its own files.
        by_types: dict[tuple[pl.DataType, ...], list[File]] = {}
        for file, frame in frames.items():
            by_types.setdefault(tuple(frame.dtypes), []).append(file)
        for files in by_types.values():
            if len(files) > 1:
                merged = pl.concat(frames[file] for file in files)
                if merged.hash_rows().n_unique() < merged.height:  # This is ten times quicker than `unique`.
                    merged = merged.unique(maintain_order=True)
                self.write(files[0].kind, merged, files[0].version)
                self.files.delete(files)

    def _write_file(self, kind: str, frame: pl.DataFrame, version: int, token: str) -> None:
        applied = self.files.files(ERASURES)
        if not (frame := frame.filter(~self._is_erased(frame, applied))).height:
            return
        file = self.files.file(kind, int(received(frame).max()), version, frame.height * frame.width, token)
        content = io.BytesIO()
        frame.write_parquet(content, compression="zstd", compression_level=1)
        self.files.create(file, content.getvalue())
        if self._is_erased(frame, [e for e in self.files.files(ERASURES) if e not in applied]).any():
            self._write_file(kind, frame, version, new_token())
            self.files.delete([file])

    def _is_erased(self, frame: pl.DataFrame, erasures: Sequence[File]) -> NDArray[np.bool_]:
        erased = np.zeros(frame.height, bool)
        if not erasures:
            return erased
        times = received(frame)
        older = np.flatnonzero(times <= max(erasure.latest for erasure in erasures))
        if not len(older):
            return erased
        hashes = hash_texts(frame["id"].gather(older).to_list())
        suspects = np.flatnonzero(np.isin(hashes, self.erased_ids(erasures)))
        for erasure in erasures:
            rows = older[suspects[np.isin(hashes[suspects], self.erased_ids([erasure]))]]
            erased[rows[times[rows] <= erasure.latest]] = True
        return erased

    def _require_model(self) -> None:
        if not self.store.still_records(self.files):
            raise NotFound(f"The model {quoted(self.files.name)} has been deleted.", "unknown_model")

    def _contents(self, kind: str, since: int) -> Iterator[tuple[File, bytes]]:
        """Each file. If one has gone since it was listed, the files that are new by then follow."""
        seen: set[File] = set()
        is_complete = False
        while not is_complete:
            is_complete = True
            due = [file for file in self.files.files(kind) if file not in seen and file.latest >= since]
            seen.update(due)
            for group in grouped(due, FILES_AT_A_TIME):
                for file, data in zip(group, each(self.files.backend, self.files.get, group), strict=True):
                    if data is None:
                        is_complete = False
                    else:
                        yield file, data

    def _parse(self, file: File, data: bytes, columns: list[str] | None = None) -> pl.DataFrame:
        try:
            return pl.read_parquet(io.BytesIO(data), columns=columns)
        except (pl.exceptions.PolarsError, OSError):
            message = f"{self.files.key(file)} in the store is damaged. Restore it from a backup, or delete it."
            raise Damaged(message, "damaged") from None


def received(frame: pl.DataFrame) -> NDArray[np.int64]:
    return frame["received"].to_physical().to_numpy()


def times_column(microseconds: NDArray[np.int64]) -> pl.Series:
    return pl.Series(microseconds, dtype=pl.Int64).cast(TIME)
