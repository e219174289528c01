"""Labelled traffic: each record beside its outcome.

The outcomes are held in memory, and the records stream past them a file at a time. Only when all have passed is it
known which records count, so those that have an outcome wait in a temporary file.
"""

import io
import tempfile
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from linserve.feedback.archive import TIME, Archive, received
from linserve.feedback.records import PREDICTED
from linserve.store.traffic import OUTCOMES, RECORDS

# A matched record's outcome, as its position among all of them, and what decides whether the record counts.
MATCH = np.dtype([("outcome", np.int64), ("version", np.int32), ("is_served", bool), ("received", np.int64)])
NO_OUTCOMES = pl.Schema({"id": pl.String(), "actual": pl.Float64(), "received": TIME})


class LabelledTraffic:
    """The join of a model's records with their outcomes.

    Iterating gives blocks of records, each of one version, with a further column `actual`.

    An id's outcome is the last that arrived. Its record is the last of each version or, without `each_version`, the
    last of all. A labelled row stands in only for an id that has no served record.
    Once the first block has come, `rows` counts all that will, and `unmatched` the outcomes that have no record.
    """

    def __init__(self, archive: Archive, each_version: bool = True) -> None:
        self._archive = archive
        self._each_version = each_version
        self.outcomes = self.unmatched = self.rows = 0

    def __iter__(self) -> Iterator[pl.DataFrame]:
        outcomes = latest_outcomes(self._archive)
        self.outcomes = self.unmatched = outcomes.height
        if not outcomes.height:
            return
        with tempfile.TemporaryFile() as spool:
            sizes, matches = [], [np.empty(0, MATCH)]
            for records, found in _matched(self._archive, outcomes):
                sizes.append(spool.write(records.write_ipc(None, compression="lz4").getbuffer()))
                matches.append(found)
            every = np.concatenate(matches)
            counts = _counted_matches(every, self._each_version)
            self.rows = int(counts.sum())
            self.unmatched -= len(np.unique(every["outcome"]))
            spool.seek(0)
            start = 0
            for size in sizes:
                records = pl.read_ipc(io.BytesIO(spool.read(size)))
                rows = slice(start, start := start + records.height)
                if counts[rows].any():
                    actual = outcomes["actual"].gather(every["outcome"][rows])
                    yield records.with_columns(actual).filter(counts[rows])


def latest_outcomes(archive: Archive) -> pl.DataFrame:
    """`id`, `actual` and `received`, with one row for each id."""
    frames = list(archive.frames(OUTCOMES)) or [pl.DataFrame(schema=NO_OUTCOMES)]
    if len({frame["actual"].dtype for frame in frames}) > 1:
        frames = [frame.cast({"actual": pl.String}) for frame in frames]
    outcomes = pl.concat(frames).sort("received", "actual", maintain_order=True)
    return outcomes.filter(outcomes["id"].is_last_distinct())


def _matched(archive: Archive, outcomes: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, NDArray[np.void]]]:
    """A library's join would index the outcomes again for every file, so they are indexed here, once, by hash."""
    hashes = outcomes["id"].hash().to_numpy()
    order = hashes.argsort()
    hashes, ids = hashes[order], outcomes["id"].rechunk()
    # Most records have no outcome, and a table of the hashes' leading bits rules them out faster than a search.
    bits = (8 * len(hashes)).bit_length()
    is_possible = np.zeros(1 << bits, bool)
    is_possible[hashes >> (64 - bits)] = True
    for records in archive.frames(RECORDS):
        wanted = records["id"].hash().to_numpy()
        rows = np.flatnonzero(is_possible[wanted >> (64 - bits)])
        positions = order[hashes.searchsorted(wanted[rows]).clip(max=len(hashes) - 1)]
        is_same = (records["id"].gather(rows) == ids.gather(positions)).to_numpy()
        if is_same.any():
            kept = records[rows[is_same]]
            found = np.empty(kept.height, MATCH)
            found["outcome"], found["version"] = positions[is_same], kept["version"].to_numpy()
            found["is_served"], found["received"] = (kept["source"] == PREDICTED).to_numpy(), received(kept)
            yield kept, found


def _counted_matches(matches: NDArray[np.void], each_version: bool) -> NDArray[np.bool_]:
    outcome, is_served = matches["outcome"], matches["is_served"]
    version = matches["version"] * each_version
    eligible = np.flatnonzero(is_served | ~np.isin(outcome, outcome[is_served]))
    order = eligible[np.lexsort((matches["received"][eligible], version[eligible], outcome[eligible]))]
    is_last = (np.diff(outcome[order], append=-1) != 0) | (np.diff(version[order], append=-1) != 0)
    counts = np.zeros(len(matches), bool)
    counts[order[is_last]] = True
    return counts
