"""Map each block to a summary per bucket of rows, and merge them."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.errors import Invalid, quoted
from linserve.solvers.summary import Summary, merge, summarise
from linserve.tables.table import Block, Table
from linserve.training.design.layout import SummaryLayout
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import Rows
from linserve.training.mapping import Mapper
from linserve.training.validation.split import Split

# Rows are gathered, shifted and multiplied about this many cells at a time, so that they stay in cache.
CHUNK_CELLS = 1 << 17
# Solvers need room to add and scale such sums.
MOST_SQUARES = np.finfo(float).max / 1e6


class Summaries(Struct, frozen=True):
    """A summary for each bucket of `split` that has rows, and `counts` of rows by block and bucket.

    `sampled` are some of the summarised rows, and `skipped` the sampled rows that the fit leaves out.
    """

    split: Split
    buckets: dict[int, Summary]
    counts: list[list[int]]
    sampled: Rows
    skipped: list[Rows]


class Summariser(Struct, frozen=True):
    """Maps a block to its summaries, and keeps those of its rows that are numbered in `sampled_rows`."""

    reader: LabelledRowReader
    layout: SummaryLayout
    split: Split
    precise: bool
    with_bounds: bool
    sampled_rows: NDArray[np.int64]

    def over(self, table: Table, mapper: Mapper, whole: Rows | None = None) -> Summaries:
        """`whole` is the table's only block, if that has been read already and no row of it is skipped."""
        stage = "summarising"
        results = mapper.map(self, table.blocks, stage) if whole is None else mapper.map(self._of_rows, [whole], stage)
        buckets: dict[int, Summary] = {}
        counts, sampled, skipped = [], [], []
        for found, rows, others in results:
            for bucket, summary in found.items():
                buckets[bucket] = merge([buckets[bucket], summary]) if bucket in buckets else summary
            counts.append([found[bucket].rows if bucket in found else 0 for bucket in self.split.buckets()])
            sampled.append(rows)
            skipped += [others] if others else []
        for summary in buckets.values():
            check_finite(summary, self.layout)
        return Summaries(self.split, buckets, counts, Rows.join(sampled), skipped)

    def __call__(self, block: Block) -> tuple[dict[int, Summary], Rows, Rows | None]:
        return self._of_rows(*self.reader.with_skipped(self.sampled_rows, block))

    def _of_rows(self, rows: Rows, skipped: Rows | None = None) -> tuple[dict[int, Summary], Rows, Rows | None]:
        return self.by_bucket(rows), rows.among(self.sampled_rows), skipped

    def by_bucket(self, rows: Rows) -> dict[int, Summary]:
        if len(rows.row) and len(self.split.buckets()) == 1:
            return {0: self._summarise(rows, None)}
        return {bucket: self._summarise(rows, members) for bucket, members in self.split.members(rows)}

    @np.errstate(all="ignore")
    def _summarise(self, rows: Rows, members: NDArray[np.intp] | None) -> Summary:
        """The summary of the rows at the indexes `members`, or else of all the rows."""
        layout = self.layout
        # Each chunk yields a square matrix, so a wide layout needs long chunks to pay for it.
        cells = max(CHUNK_CELLS, 16 * layout.encoding.width**2)
        step = cells * 8 // layout.designer.bytes_per_row
        summary = None
        for start in range(0, len(rows.row if members is None else members), step):
            chunk = slice(start, start + step)
            batch = layout.designer.batch(rows.take(chunk if members is None else members[chunk]), layout.y_shift)
            part = summarise(batch, self.precise, self.with_bounds)
            summary = part if summary is None else merge([summary, part])
        assert summary is not None
        return summary


def merge_by_key(summaries: Iterable[tuple[int, Summary]]) -> dict[int, Summary]:
    """One summary for each key, in rising order of the keys."""
    parts: dict[int, list[Summary]] = {}
    for key, summary in summaries:
        parts.setdefault(key, []).append(summary)
    return {key: merge(parts[key]) for key in sorted(parts)}


@np.errstate(all="ignore")
def check_finite(summary: Summary, layout: SummaryLayout) -> None:
    if summary.trace * (1 + layout.y_shift * layout.y_shift) < MOST_SQUARES:
        return
    squares = summary.squares
    squares[-1] += squares[0] * layout.y_shift * layout.y_shift
    finite = squares < MOST_SQUARES
    if not finite.all():
        encoding, column = layout.encoding, int(finite.argmin())
        name = "the weights" if column == 0 else "the target"
        if 0 < column <= encoding.width:
            name = quoted(encoding.terms[encoding.term_of[column - 1]])
        raise Invalid(f"The values of {name} are too large to square and sum. Use a larger unit.", "overflow")
