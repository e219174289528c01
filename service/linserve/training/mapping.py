"""The map step: one function over many blocks, in order, with few results in flight."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, TypeVar

from threadpoolctl import ThreadpoolController

from linserve.cpus import usable_cpus
from linserve.training.progress import Progress, Reporter

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Mapper:
    """Runs at most `window` calls ahead of the caller, so memory does not grow with the count of blocks."""

    executor: Executor
    window: int
    report: Reporter
    is_local: ClassVar[bool] = True

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], stage: str = "") -> Iterator[Result]:
        for done, result in enumerate(self._results(function, items), start=1):
            if stage:
                self.report(Progress(stage, done / len(items)))
            yield result

    def _results(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return map(function, items) if len(items) < 2 else self._ahead(function, items)

    def _ahead(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        pending: deque[Future[Result]] = deque()
        # The blocks already fill the cores, so BLAS threads would only contend with them.
        with one_blas_thread():
            try:
                for item in items:
                    pending.append(self.executor.submit(function, item))
                    if len(pending) >= self.window:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()


@contextmanager
def threads(report: Reporter) -> Iterator[Mapper]:
    count = usable_cpus()
    with ThreadPoolExecutor(count, thread_name_prefix="linserve-map") as executor:
        yield Mapper(executor, 2 * count, report)


def one_blas_thread() -> AbstractContextManager[Any]:
    limit: AbstractContextManager[Any] = _blas().limit(limits=1)
    return limit


@cache
def _blas() -> Any:
    # SciPy brings a BLAS of its own, and only those that are loaded can be found.
    import_module("scipy.linalg")
    return ThreadpoolController().select(user_api="blas")
