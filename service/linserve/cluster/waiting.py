"""Waiting for a task. Dask's own wait never ends for one that was submitted just as the scheduler was lost."""

import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, Future

Result = TypeVar("Result")

POLL_SECONDS = 0.002


def answer(future: "Future[Result]") -> Result:
    while not future.done():
        if future.client.status != "running":
            raise CancelledError
        time.sleep(POLL_SECONDS)
    return future.result()


@dataclass(frozen=True)
class _Pending:
    future: "Future[Any]"

    def result(self) -> Any:
        return answer(self.future)

    def cancel(self) -> None:
        self.future.release()  # Unlike cancelling, this waits for no reply.


@dataclass(frozen=True)
class ClusterExecutor(Executor):
    client: Client

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return _Pending(self.client.submit(function, *args, pure=False, **kwargs))
