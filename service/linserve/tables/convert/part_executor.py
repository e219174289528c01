"""Running functions where a table's parts are held, in this process or on a cluster's workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from linserve.tables.convert.columns import ColumnConverter, ConvertedColumns
from linserve.tables.infer.survey import KeptChunk
from linserve.tables.spool import Spool
from linserve.tables.table import Block

Result = TypeVar("Result")


class PartExecutor(Protocol):
    """Runs functions over a table's parts, wherever they are held.

    Functions must be picklable. Answers come in order, and parts without rows give none.
    """

    def map_parts(self, function: Callable[[Sequence[KeptChunk]], Result]) -> Iterator[Result]: ...

    def convert(self, converter: ColumnConverter) -> tuple[Sequence[Block], list[ConvertedColumns]]:
        """The table's blocks, and what each part held. `map_parts` cannot follow."""

    def map_blocks(self, function: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]: ...


@dataclass(frozen=True)
class LocalPartExecutor:
    parts: Sequence[Sequence[KeptChunk]]
    spool: Spool

    def map_parts(self, function: Callable[[Sequence[KeptChunk]], Result]) -> Iterator[Result]:
        return map(function, self.parts)

    def convert(self, converter: ColumnConverter) -> tuple[Sequence[Block], list[ConvertedColumns]]:
        converted = [converter.convert(chunks, self.spool) for chunks in self.parts]
        return [block for part in converted for block in part.blocks], [part.outcomes for part in converted]

    def map_blocks(self, function: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]:
        return map(function, blocks)
