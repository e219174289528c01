"""A fit's rows as batches, for the solvers that pass over them many times."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import TypeVar

from msgspec import Struct

from linserve.caching import cached_property
from linserve.solvers.design import Batch
from linserve.tables.table import Block
from linserve.training.design.designer import Designer
from linserve.training.design.reader import LabelledRowReader
from linserve.training.mapping import Mapper
from linserve.training.validation.split import Split

Result = TypeVar("Result")

# Batches that take less than this are built once and kept; larger ones are built again on every pass.
KEPT_BYTES = 448 << 20


class BatchMaker(Struct, frozen=True):
    """`leave_out` is the split whose held-out rows this fit must not see."""

    reader: LabelledRowReader
    designer: Designer
    leave_out: Split | None

    def __call__(self, block: Block) -> Batch:
        rows = self.reader(block)
        return self.designer.batch(rows if self.leave_out is None else rows.where(~self.leave_out.held_out(rows)))


class TableBatches:
    """Batches that are built from a table's blocks on each pass."""

    def __init__(self, blocks: Sequence[Block], make: BatchMaker, rows: int, mapper: Mapper) -> None:
        self._blocks, self._mapper = blocks, mapper
        self._make: Callable[[Block], Batch] = make
        self._fits = mapper.is_local and rows * make.designer.bytes_per_row <= KEPT_BYTES

    @cached_property
    def _kept(self) -> list[Batch] | None:
        return list(self._mapper.map(self._make, self._blocks)) if self._fits else None

    def changed(self, change: Callable[[Batch], Batch]) -> "TableBatches":
        """These batches after a picklable function. Any that are kept are changed once, and not built again."""
        other = copy(self)
        other._make = partial(_apply, change, self._make)
        if kept := vars(self).get("_kept"):
            other._kept = list(self._mapper.map(change, kept))
        return other

    def __len__(self) -> int:
        return len(self._blocks)

    def __getitem__(self, index: int) -> Batch:
        return self._make(self._blocks[index]) if self._kept is None else self._kept[index]

    def map(self, function: Callable[[Batch], Result]) -> Iterator[Result]:
        return self.stream(function) if self._kept is None else self._mapper.map(function, self._kept)

    def stream(self, function: Callable[[Batch], Result], stage: str = "") -> Iterator[Result]:
        """As `map`, but it keeps no batch, which suits a single pass."""
        return self._mapper.map(partial(_apply, function, self._make), self._blocks, stage)


def _apply(function: Callable[[Batch], Result], make: Callable[[Block], Batch], block: Block) -> Result:
    return function(make(block))
