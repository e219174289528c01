"""Where surveyed rows are held. Whatever needs them is sent there, and only its answer comes back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from linserve.tables.convert.columns import Outcomes, Settler
from linserve.tables.infer.survey import KeptChunk
from linserve.tables.spool import Spool
from linserve.tables.table import Block

Result = TypeVar("Result")


class Holder(Protocol):
    """Runs functions over a table's parts, wherever they are held.

    Functions must be picklable. Answers come in order, and parts without rows give none.
    """

    def map_parts(self, function: Callable[[Sequence[KeptChunk]], Result]) -> Iterator[Result]: ...

    def settle(self, settler: Settler) -> tuple[Sequence[Block], list[Outcomes]]:
        """The table's blocks, and what each part held. `map_parts` cannot follow."""

    def map_blocks(self, function: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]: ...


@dataclass(frozen=True)
class LocalHolder:
    parts: Sequence[Sequence[KeptChunk]]
    spool: Spool

    def map_parts(self, function: Callable[[Sequence[KeptChunk]], Result]) -> Iterator[Result]:
        return map(function, self.parts)

    def settle(self, settler: Settler) -> tuple[Sequence[Block], list[Outcomes]]:
        settled = [settler.settle(chunks, self.spool) for chunks in self.parts]
        return [block for part in settled for block in part.blocks], [part.outcomes for part in settled]

    def map_blocks(self, function: Callable[[Block], Result], blocks: Sequence[Block]) -> Iterator[Result]:
        return map(function, blocks)
