"""Two passes over a table: one counts its levels, and one draws the sample on which a model is chosen."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from linserve.arrays import Indices, Vector
from linserve.model.hashing import uniform_hash
from linserve.tables.table import Block, Table
from linserve.terms.encoding import Encoding
from linserve.training.design.designer import offset_of, term_fault
from linserve.training.design.reader import LabelledRowReader
from linserve.training.design.rows import Rows, level_slots
from linserve.training.design.target import Target
from linserve.training.mapping import Mapper
from linserve.training.plan.plan import Plan
from linserve.training.validation.split import Split

# The sample has at most so many rows, and fewer if they would have more cells than this, but never the last few.
MOST_ROWS, MOST_CELLS, FEWEST_ROWS = 40_000, 2_000_000, 4_000


class Counts(NamedTuple):
    """The counts of rows in each slot of each input (see `level_slots`) and in each stratum, and weighted sums."""

    levels: list[Vector]
    strata: Vector
    exposure: float
    observed: Vector

    @property
    def rows(self) -> int:
        return int(self.strata.sum())

    def merge(self, other: "Counts") -> "Counts":
        levels = list(map(np.add, self.levels, other.levels))
        return Counts(
            levels, self.strata + other.strata, self.exposure + other.exposure, self.observed + other.observed
        )


class RowSurvey(NamedTuple):
    """What the first pass over a table finds.

    `training` counts the rows that are not held out. `sampled` and `skipped` are for the stored sample.
    """

    training: Counts
    everything: Counts
    sampled: list[Rows]
    skipped: list[Rows]

    def merge(self, other: "RowSurvey") -> "RowSurvey":
        counts = self.training.merge(other.training), self.everything.merge(other.everything)
        return RowSurvey(*counts, self.sampled + other.sampled, self.skipped + other.skipped)


def survey(plan: Plan, table: Table, split: Split, mapper: Mapper, sampled_rows: NDArray[np.int64]) -> RowSurvey:
    # Any number can stand in for a gap here, where terms are only checked against their domains.
    encoding = Encoding(plan.inputs, plan.terms, {column.name: 1.0 for column in plan.inputs if column.imputed})
    surveyor = _Surveyor(plan.reader(table), encoding, split, sampled_rows)
    return reduce(RowSurvey.merge, mapper.map(surveyor, table.blocks, "counting"))


class _Surveyor(Struct, frozen=True):
    reader: LabelledRowReader
    encoding: Encoding
    split: Split
    sampled_rows: NDArray[np.int64]

    def __call__(self, block: Block) -> RowSurvey:
        rows, skipped = self.reader.with_skipped(self.sampled_rows, block)
        for term in map(self.encoding.terms.__getitem__, self.encoding.compound):
            if (values := self.encoding.values(term, rows.cells)) is not None and not np.isfinite(values).all():
                raise term_fault(self.encoding, term, rows, int(np.isfinite(values).argmin()))
        slots = [level_slots(column, cells) for column, cells in zip(self.encoding.inputs, rows.cells.T, strict=True)]
        training = self._counts(rows, slots, np.where(self.split.held_out(rows), 0.0, 1.0))
        return RowSurvey(
            training,
            self._counts(rows, slots, np.ones(len(rows))),
            [rows.among(self.sampled_rows)],
            [skipped] if skipped else [],
        )

    def _counts(self, rows: Rows, slots: list[Indices], kept: Vector) -> Counts:
        target, sizes = self.reader.target, (max(len(column.levels), 1) + 1 for column in self.encoding.inputs)
        levels = [np.bincount(each, kept, size).astype(np.float64) for each, size in zip(slots, sizes, strict=True)]
        weights = kept if rows.weights is None else kept * rows.weights
        offset = offset_of(self.encoding, target.exposure, rows)
        exposure = weights.sum() if offset is None else weights @ np.exp(offset)
        strata = np.bincount(_strata(target, rows), kept, target.count or 2).astype(np.float64)
        return Counts(levels, strata, float(exposure), weights @ target.family.observed(rows.y))


def sample_size(plan: Plan) -> int:
    return max(min(MOST_ROWS, MOST_CELLS // (len(plan.inputs) * max(plan.family.outputs // 2, 1))), FEWEST_ROWS)


def draw(plan: Plan, table: Table, mapper: Mapper, counts: Counts, leave_out: Split | None) -> tuple[Rows, Vector]:
    """Some of the counted rows, and how many rows each stands for. A small table gives all of them.

    Rare classes, or the rare targets that are not 0, are drawn more often, since they hold most of the information.
    """
    wanted = sample_size(plan)
    rates = np.maximum(wanted / counts.rows, wanted / (2 * len(counts.strata) * counts.strata.clip(1))).clip(max=1)
    drawer = _Drawer(plan.reader(table), leave_out, rates, plan.options.seed)
    rows = Rows.join(list(mapper.map(drawer, table.blocks)))
    return rows, 1 / rates[_strata(plan.target, rows)]


class _Drawer(Struct, frozen=True):
    reader: LabelledRowReader
    leave_out: Split | None
    rates: Vector
    seed: int

    def __call__(self, block: Block) -> Rows:
        rows = self.reader(block)
        # A row's own number decides, so the blocks' size does not matter. The half keeps it apart from a group's id.
        kept = (
            uniform_hash(rows.row.astype(np.float64) + 0.5, self.seed) < self.rates[_strata(self.reader.target, rows)]
        )
        return rows.take(np.flatnonzero(kept if self.leave_out is None else kept & ~self.leave_out.held_out(rows)))


def _strata(target: Target, rows: Rows) -> Indices:
    return (rows.y if target.count else rows.y != 0).astype(np.intp)
