"""The map step over blocks that stay on the workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby
from operator import attrgetter, methodcaller
from typing import Any

from distributed import Client, Future

from linserve.arrays import Matrix
from linserve.cluster import tasks
from linserve.cluster.waiting import Pending
from linserve.training.mapping import Mapper, Result
from linserve.training.progress import Reporter, unreported


@dataclass(frozen=True, eq=False)
class HeldPart:
    """A `tasks.TypedFile` on some worker."""

    future: "Future[tasks.TypedFile]"
    digest: bytes


@dataclass(frozen=True)
class RemoteBlock:
    """A handle on a block of rows that a worker holds."""

    part: HeldPart
    index: int
    start: int
    rows: int

    def cells(self, names: Sequence[str]) -> Matrix:
        """These come to the driver, so this is for probes only."""
        read: Callable[[RemoteBlock], Matrix] = methodcaller("cells", names)
        (cells,) = ClusterMapper(self.part.future.client).map(read, [self])
        return cells


class ClusterMapper(Mapper):
    """A task takes all of a part's blocks. They are on one worker, so a window of single blocks would idle the rest."""

    is_local = False

    def __init__(self, client: Client, report: Reporter = unreported) -> None:
        super().__init__(4 * max(1, sum(client.nthreads().values())), report)
        self._client = client

    def _submit(self, function: Callable[[Any], Result], item: Any) -> Any:
        return Pending(self._client.submit(function, item, pure=False))

    def _results(self, function: Callable[[Any], Result], items: Sequence[Any]) -> Iterator[Result]:
        runs = [
            (part.future, part.digest, [block.index for block in blocks])
            for part, blocks in groupby(items, attrgetter("part"))
        ]
        return chain.from_iterable(self._ahead(partial(tasks.on_blocks, function), runs))
