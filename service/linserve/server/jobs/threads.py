"""A cap on the threads that uploads and waits may hold in one worker, so that other routes always find one."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from linserve.errors import Busy

ALL = 24
# Both are under the whole, so that neither kind alone can shut out new uploads.
WAITS = 20
EVALUATIONS = 16


class Threads:
    """Semaphores over one worker's thread pool."""

    def __init__(self) -> None:
        self._all = threading.Semaphore(ALL)
        self._waits = threading.Semaphore(WAITS)
        self._evaluations = threading.Semaphore(EVALUATIONS)

    @contextmanager
    def reserved(self, *, evaluating: bool = False) -> Iterator[None]:
        """One thread for the length of a request, or a refusal."""
        with ExitStack() as stack:
            for share in (self._evaluations, self._all) if evaluating else (self._all,):
                if not stack.enter_context(_if_free(share)):
                    raise Busy("Too many uploads and evaluations are in progress. Try again shortly.", "busy")
            yield

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[float]:
        """How long a thread that is already held may wait: `seconds`, or 0 when too many are waiting."""
        with _if_free(self._waits) as free:
            yield seconds if free else 0


@contextmanager
def _if_free(share: threading.Semaphore) -> Iterator[bool]:
    taken = share.acquire(blocking=False)
    try:
        yield taken
    finally:
        if taken:
            share.release()
