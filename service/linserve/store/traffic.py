"""The files of a model's recorded traffic, under `traffic/NAME/`. Their names tell enough to expire and merge them.

Like every object, they are only created and deleted. `linserve.feedback` reads and writes their content.
"""

import re
import secrets
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from linserve.options import NAME_PATTERN
from linserve.store.backends.base import Backend, each
from linserve.store.recording import Recording
from linserve.store.state import State

RECORDS, OUTCOMES, ERASURES, REPORTS, VERSIONS, MARKERS = KINDS = (
    "records",
    "outcomes",
    "erasures",
    "reports",
    "versions",
    "markers",
)
EXPIRING = (RECORDS, OUTCOMES, REPORTS)
SUFFIXES = {RECORDS: ".parquet", OUTCOMES: ".parquet", REPORTS: ".json", VERSIONS: ".json"}
# Times are microseconds since 1970.
SECOND = 10**6
DAY = 86400 * SECOND

_NAME = re.compile(r"(\d+)-\d{4}-\d\d-\d\d-(\d+)-v(\d+)-(\d+)-([0-9a-z]+)(?:\.parquet|\.json)?")


def now() -> int:
    return time.time_ns() // 1000


def new_token() -> str:
    return secrets.token_hex(6)


class File(NamedTuple):
    """One file of traffic, as its name describes it.

    `latest` is when its newest row was received, and `cells` its rows times its columns. A marker with no time is a
    copy of the recording setting, and its `version` is the number of the log entry that set it.
    """

    kind: str
    generation: int
    latest: int
    version: int
    cells: int
    token: str

    @property
    def name(self) -> str:
        day = time.strftime("%Y-%m-%d", time.gmtime(self.latest // SECOND))
        stem = f"{self.generation}-{day}-{self.latest}-v{self.version}-{self.cells}-{self.token}"
        return stem + SUFFIXES.get(self.kind, "")


class TrafficFiles:
    """Lists, reads, writes and expires one model's traffic files."""

    def __init__(self, backend: Backend, name: str, recording: Recording) -> None:
        self.backend = backend
        self.name = name
        self.recording = recording

    def file(self, kind: str, latest: int = 0, version: int = 0, cells: int = 0, token: str = "0") -> File:
        return File(kind, self.recording.generation, latest, version, cells, token)

    def key(self, file: File) -> str:
        return _key(self.name, file)

    def files(self, kind: str) -> list[File]:
        """Oldest first, expired ones included."""
        return sorted(f for f in _files(self.backend, self.name, kind) if f.generation == self.recording.generation)

    def get(self, file: File) -> bytes | None:
        return self.backend.get(self.key(file))

    def create(self, file: File, data: bytes = b"") -> bool:
        return self.backend.create(self.key(file), data)

    def delete(self, files: Iterable[File]) -> None:
        each(self.backend, self.backend.delete, [self.key(file) for file in files])

    def copy_setting(self, entry: int) -> None:
        """Keep the setting of this log entry beside the traffic, in case the entry is lost."""
        self.create(self.file(MARKERS, version=entry), msgspec.json.encode(self.recording))
        self.delete(marker for marker in self.files(MARKERS) if not marker.latest and marker.version < entry)

    @property
    def cutoff(self) -> int:
        """Rows that were received before this time have expired."""
        keep_days = self.recording.keep_days
        return 0 if keep_days is None else now() - int(keep_days * DAY)

    def expire(self) -> None:
        """Delete the files whose every row has expired."""
        if cutoff := self.cutoff:
            self.delete(file for kind in EXPIRING for file in self.files(kind) if file.latest < cutoff)


def recorded_names(backend: Backend) -> list[str]:
    return [name for name in backend.list("traffic") if re.match(NAME_PATTERN, name)]


def has_traffic(backend: Backend, name: str) -> bool:
    return bool(backend.list(f"traffic/{name}"))


def highest_recorded(backend: Backend, name: str) -> int:
    """The highest version number that has ever had records under this name, or 0."""
    return max((file.version for file in _files(backend, name, VERSIONS)), default=0)


def recording_set_in(backend: Backend, name: str, entries: range) -> Recording | None:
    """The last recording setting that these log entries made, as far as the traffic's files tell.

    Where there is no copy of it, as with release 0.3.0, nothing more is recorded and nothing expires.
    """
    markers = [file for file in _files(backend, name, MARKERS) if not file.latest]
    if not (marker := max((file for file in markers if (file.version or file.generation) in entries), default=None)):
        return None
    try:
        return msgspec.json.decode(backend.get(_key(name, marker)) or b"", type=Recording)
    except msgspec.DecodeError:
        return Recording(marker.generation)


def remove_deleted(backend: Backend, state: State, ended: Recording | None = None) -> None:
    """Remove the traffic of the deleted models that had this name, and that of a recording which has `ended`.

    A generation up to `state.sequence` can never begin again, so even a stale `state` is safe to go by. The generation
    of a model whose log was lost may be higher.
    """
    current, last = (
        state.recording and state.recording.generation,
        max(state.sequence, ended.generation if ended else 0),
    )
    files = (file for kind in backend.list(f"traffic/{state.name}") for file in _files(backend, state.name, kind))
    each(backend, backend.delete, [_key(state.name, file) for file in files if current != file.generation <= last])


def _key(name: str, file: File) -> str:
    return f"traffic/{name}/{file.kind}/{file.name}"


def _files(backend: Backend, name: str, kind: str) -> Iterator[File]:
    for entry in backend.list(f"traffic/{name}/{kind}") if kind in KINDS else ():
        if parts := _NAME.fullmatch(entry):
            yield File(kind, int(parts[1]), int(parts[2]), int(parts[3]), int(parts[4]), parts[5])
