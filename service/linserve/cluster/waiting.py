"""Waiting for a task. Dask's own wait never ends for one that was submitted just as the scheduler was lost."""

import time
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Future

Result = TypeVar("Result")

POLL_SECONDS = 0.002


def answer(future: "Future[Result]") -> Result:
    while not future.done():
        if future.client.status != "running":
            raise CancelledError
        time.sleep(POLL_SECONDS)
    return future.result()


@dataclass(frozen=True)
class Pending:
    """A task, with the two methods of a standard future that a mapper calls."""

    future: "Future[Any]"

    def result(self) -> Any:
        return answer(self.future)

    def cancel(self) -> None:
        self.future.release()  # Unlike cancelling, this waits for no reply.
