"""Training on a Dask cluster, whose workers read and hold the rows. Dask is imported only once it is needed."""

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec

from linserve.errors import Invalid
from linserve.training.executor import LOCAL, Executor

__all__ = ["executor_at"]


def executor_at(address: str | None) -> AbstractContextManager[Executor]:
    """The cluster whose scheduler has that address; or, with none, this process."""
    if address is None:
        return nullcontext(LOCAL)
    if find_spec("distributed") is None:
        raise Invalid(
            "Training on a cluster needs linserve's cluster extra. Add it with: pip install distributed",
            "missing_extra",
        )
    from linserve.cluster.connection import connected

    return connected(address)
