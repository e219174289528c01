"""Reaching a scheduler, and explaining what goes wrong with it."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib.metadata import version

from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.comm.core import CommClosedError

from linserve.cluster.mapping import ClusterMapper
from linserve.cluster.source import open_on
from linserve.errors import Invalid, Unavailable, listed, quoted
from linserve.training.executor import Executor
from linserve.version import __version__

WAIT_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[Executor]:
    with _client(address) as client:
        try:
            _check_workers(client, address)
            yield Executor(partial(open_on, client), lambda report: nullcontext(ClusterMapper(client, report)))
        except KilledWorker as error:
            message = (
                f"Workers of the cluster at {quoted(address)} died {error.allowed_failures + 1} times on one task. "
                "A part must fit in a worker's memory: use smaller files, or larger workers."
            )
            raise Unavailable(message, "cluster_unavailable") from None
        except (CancelledError, ClosedClientError, OSError) as error:
            if type(error) is not CommClosedError and isinstance(error, OSError) and client.status == "running":
                raise
            message = f"Lost the cluster at {quoted(address)}. Check its scheduler, and train again."
            raise Unavailable(message, "cluster_unavailable") from None


class _Client(Client):
    """A client that closes at once if it cannot connect.

    Dask leaves that to the garbage collector, which deadlocks if it runs while another client is starting its thread.
    """

    def start(self, **options: object) -> None:
        try:
            super().start(**options)  # type: ignore[no-untyped-call]
        except BaseException:
            self.close()
            self._loop_runner.stop()  # After a time-out, close leaves this thread running.
            raise


def _client(address: str) -> Client:
    malformed = Invalid(f"cluster is {quoted(address)}, but it must be like tcp://scheduler:8786.", "invalid_option")
    if not isinstance(address, str) or not address:
        raise malformed
    try:
        return _Client(address, timeout=WAIT_SECONDS, set_as_default=False)
    except (ValueError, TypeError):
        raise malformed from None
    except OSError:
        message = f"No Dask scheduler answered at {quoted(address)} within {WAIT_SECONDS} seconds. Check the address."
        raise Unavailable(message, "cluster_unavailable") from None


def _check_workers(client: Client, address: str) -> None:
    try:
        client.wait_for_workers(1, WAIT_SECONDS)
    except TimeoutError:
        message = f"The cluster at {quoted(address)} has no workers. Start some with `dask worker`."
        raise Unavailable(message, "cluster_unavailable") from None
    # The function is the standard library's, so that a process without linserve can run it.
    versions = client.run(version, "linserve", on_error="return")
    if others := [worker for worker, found in versions.items() if found != __version__]:
        message = f"The workers {listed(others)} do not run linserve {__version__}. Install it on each of them."
        raise Unavailable(message, "cluster_mismatch")
