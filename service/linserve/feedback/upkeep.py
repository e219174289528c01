"""Which of a model's traffic files are due to be merged or ended. It goes by their names alone."""

import math
from collections import defaultdict
from collections.abc import Iterator

from linserve.store.traffic import DAY, ERASURES, MARKERS, OUTCOMES, RECORDS, SECOND, File, TrafficFiles, now

# A file of this many cells takes about 40 MB in memory.
FILE_CELLS = 4_000_000
# Files are merged once this many are of about one size, so each row is rewritten only a few times.
FAN_IN = 8
# Smaller files all count as one size.
SMALL_CELLS = 4096
MOST_MERGED = 512
# An erasure stays in force for longer than a server may be expected to hold unwritten rows.
ERASURE_LIFE = DAY
TURN = 30 * SECOND


def mergeable(files: TrafficFiles, kind: str) -> Iterator[list[File]]:
    """Groups of files that are to become one each. A group keeps to one version and one period.

    A period is a day, or a quarter of `keep_days` if that is less, because a file lasts until its newest row expires.
    """
    length = int(min(1, (files.recording.keep_days or math.inf) / 4) * DAY) or 1
    present = now() // length
    groups: dict[tuple[int, int, int], list[File]] = defaultdict(list)
    for file in files.files(kind):
        if file.cells <= FILE_CELLS // FAN_IN:
            period = file.latest // length
            size = int(math.log(max(file.cells / SMALL_CELLS, 1), FAN_IN)) if period >= present else 0
            groups[period, file.version, size].append(file)
    for (period, _, _), group in groups.items():
        if len(group) >= FAN_IN or period < present:
            yield from (part for part in grouped(group, MOST_MERGED) if len(part) > 1)


def ended_erasures(files: TrafficFiles) -> list[File]:
    return [file for file in files.files(ERASURES) if file.latest < now() - ERASURE_LIFE]


def needs_tidying(files: TrafficFiles) -> bool:
    return any(any(mergeable(files, kind)) for kind in (RECORDS, OUTCOMES)) or bool(ended_erasures(files))


def take_turn(files: TrafficFiles) -> bool:
    """False if another process has begun to tidy in this half minute. Two at once would only repeat rows."""
    turn = files.file(MARKERS, now() // TURN * TURN)
    if not files.create(turn):
        return False
    files.delete(marker for marker in files.files(MARKERS) if 0 < marker.latest < turn.latest)
    return True


def grouped(files: list[File], most: int) -> Iterator[list[File]]:
    """Runs of up to `most` files, which together have no more cells than one file may."""
    part: list[File] = []
    cells = 0
    for file in files:
        if part and (cells + file.cells > FILE_CELLS or len(part) == most):
            yield part
            part, cells = [], 0
        part.append(file)
        cells += file.cells
    yield part
