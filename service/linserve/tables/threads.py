"""Calls that run ahead of their caller, whose results come in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, window: int
) -> Generator[Result, None, None]:
    """As `map`, on a pool of its own. A caller that stops early closes the generator, which ends the threads."""
    with ThreadPoolExecutor(threads, "linserve-read") as pool:
        yield from results_in_order((submit(pool, function, item) for item in items), window)


def results_in_order(futures: Iterable[Future[Result]], window: int) -> Generator[Result, None, None]:
    """Reading `futures` is what starts each call, so at most `window` calls have started and not been yielded."""
    pending: deque[Future[Result]] = deque()
    try:
        for future in futures:
            pending.append(future)
            if len(pending) >= window:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def submit(pool: Executor, function: Callable[[Item], Result], item: Item) -> Future[Result]:
    """Once the main thread has ended, pools take no work, and the caller's thread does it."""
    try:
        return pool.submit(function, item)
    except RuntimeError:
        done: Future[Result] = Future()
    done.set_result(function(item))
    return done
