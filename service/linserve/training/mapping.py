"""The map step: one function over many blocks, in order, with few results in flight."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import ClassVar, Self, TypeVar

from linserve.cpus import usable_cpus
from linserve.tables.threads import results_in_order, submit
from linserve.training.blas_threads import one_blas_thread
from linserve.training.progress import Progress, Reporter, unreported

Item = TypeVar("Item")
Result = TypeVar("Result")


class Mapper(ABC):
    """Runs at most `window` calls ahead of the caller, so memory does not grow with the count of blocks."""

    is_local: ClassVar[bool] = True

    def __init__(self, window: int, report: Reporter) -> None:
        self.window, self.report = window, report

    @abstractmethod
    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]: ...

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], stage: str = "") -> Iterator[Result]:
        results = self._results(function, items)
        return self._reported(results, len(items), stage) if stage and self.report is not unreported else results

    def _reported(self, results: Iterator[Result], count: int, stage: str) -> Iterator[Result]:
        for done, result in enumerate(results, start=1):
            self.report(Progress(stage, done / count))
            yield result

    def _results(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return map(function, items) if len(items) < 2 else self._ahead(function, items)

    def _ahead(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        # The blocks already fill the cores, so BLAS threads would only contend with them.
        with one_blas_thread():
            yield from results_in_order((self._submit(function, item) for item in items), self.window)


class ThreadMapper(Mapper):
    """On this machine's threads, which a table of one block never starts."""

    _pool: Executor | None = None

    def __init__(self, report: Reporter) -> None:
        super().__init__(2 * usable_cpus(), report)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown()

    def _submit(self, function: Callable[[Item], Result], item: Item) -> Future[Result]:
        self._pool = self._pool or ThreadPoolExecutor(usable_cpus(), "linserve-map")
        return submit(self._pool, function, item)
