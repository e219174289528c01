"""Training on a Dask cluster, whose workers read and hold the rows. Dask is imported only once it is needed."""

from contextlib import AbstractContextManager, nullcontext

from linserve.extras import require_extra
from linserve.training.executor import LOCAL, Executor

__all__ = ["executor_at"]


def executor_at(address: str | None) -> AbstractContextManager[Executor]:
    """The cluster whose scheduler has that address; or, with none, this process."""
    if address is None:
        return nullcontext(LOCAL)
    require_extra("cluster", "Training on a cluster")
    from linserve.cluster.connection import connected

    return connected(address)
