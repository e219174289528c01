"""`linserve serve`: gunicorn's master, from binding the port to clearing up."""

import errno
import gc
import logging
import os
import resource
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from threadpoolctl import threadpool_limits

from linserve.errors import Invalid, Unavailable, quoted
from linserve.extras import require_extra
from linserve.server import logs
from linserve.server.context import Service
from linserve.server.http.dispatch import Dispatcher
from linserve.server.processes.run_folder import restore, run_folder
from linserve.server.processes.worker import Worker
from linserve.server.settings import Settings
from linserve.server.tls import Certificate

# After the drain delay and the longest wait for training, accepted requests get this many seconds more.
FINISH = 10
# Objects made between collections. A short command allows more, but a worker's garbage would then swell its memory.
GC_THRESHOLD = 100_000


def serve(settings: Settings, cpus: int, greet: Callable[[Service, str], None]) -> None:
    """Serve until a signal says to stop. The first worker calls `greet` with the server's URL."""
    logs.configure()
    certificate = Certificate(settings.tls_cert, settings.tls_key) if settings.tls_cert or settings.tls_key else None
    listener = _listen(settings.host, settings.port, "--port")
    url = f"{'https' if certificate else 'http'}://{_for_clients(listener)}"
    grpc_socket = None if settings.grpc_port is None else _prepare_grpc(settings.host, settings.grpc_port)
    workers = settings.workers or cpus
    _allow_many_connections()
    # Workers already fill the CPUs, and BLAS threads only slow a small product down.
    threadpool_limits(1)
    with run_folder() as run_dir:
        service = Service(settings, run_dir, certificate)
        grpc_address = _address(*grpc_socket.getsockname()[:2]) if grpc_socket else None
        master = _Master(_Application(service, listener.detach(), grpc_address, workers, lambda: greet(service, url)))
        service.supervisor.start()
        logs.event("started", url=url, grpc=grpc_socket and _for_clients(grpc_socket), workers=workers)
        # What exists now is never collected, so workers share its pages rather than copy them.
        gc.freeze()
        gc.set_threshold(GC_THRESHOLD)
        try:
            master.run()
        finally:
            service.supervisor.close()


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(
        self, service: Service, listener_fd: int, grpc_address: str | None, workers: int, greet: Callable[[], None]
    ) -> None:
        self.service = service
        self.grpc_address = grpc_address
        self._dispatcher = Dispatcher(service)
        settings = service.settings
        self._options = {
            "bind": f"fd://{listener_fd}",
            "workers": workers,
            "worker_class": Worker,
            "logger_class": _Logger,
            "loglevel": "warning",
            "keepalive": settings.keep_alive,
            "graceful_timeout": round(settings.drain_delay + settings.train_wait + FINISH),
            "worker_tmp_dir": str(service.run_dir),
            # It would be made in the home folder, which may not exist or be writable.
            "control_socket_disable": True,
            "post_worker_init": lambda worker: greet() if worker.age == 1 else None,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Dispatcher:
        return self._dispatcher


class _Master(Arbiter):  # type: ignore[misc]
    def stop(self, graceful: bool = True) -> None:
        changes = self.app.service.changes
        if not changes.stopping:
            changes.announce_stop()
            logs.event("stopping", graceful=graceful)
        super().stop(graceful)

    def spawn_worker(self) -> None:
        """Each worker needs a file in the run folder. Without the folder, the others serve on until the next try."""
        try:
            restore(self.app.service.run_dir)
        except Unavailable as error:
            logs.event("worker_not_started", logging.ERROR, code=error.code, reason=error.message)
        else:
            with self.app.service.supervisor.spawning:
                super().spawn_worker()

    def spawn_workers(self) -> None:
        """All at once: gunicorn's pause between workers is for apps that each worker imports anew."""
        for _ in range(self.num_workers - len(self.WORKERS)):
            self.spawn_worker()


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        self.error_log.handlers = logging.getLogger().handlers = [logs.handler()]


def _listen(host: str, port: int, flag: str) -> socket.socket:
    """Bound here because gunicorn would retry for five seconds, and then not say what to do."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            message = f"Port {port} on {host} is in use. Stop what is listening there, or choose another with {flag}."
        else:
            message = f"Cannot listen on {quoted(host)} port {port}: {error}. Check --host and {flag}."
        raise Invalid(message, "cannot_listen") from None


def _prepare_grpc(host: str, port: int) -> socket.socket:
    """A socket that holds the port without listening. gRPC cannot survive a fork, so each worker listens by itself."""
    require_extra("grpc", "--grpc-port")
    # Its own log lines are not JSON, and it need not prepare for children that only run another program.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
    # First without SO_REUSEPORT, with which it would share the port of another gRPC server.
    with _listen(host, port, "--grpc-port") as trial:
        holder, address = socket.socket(trial.family), trial.getsockname()
    for option in (socket.SO_REUSEADDR, socket.SO_REUSEPORT):
        holder.setsockopt(socket.SOL_SOCKET, option, 1)
    holder.bind(address)
    return holder


def _for_clients(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return _address("127.0.0.1" if host in ("0.0.0.0", "::") else host, port)


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _allow_many_connections() -> None:
    """The usual soft limit of 1,024 open files is soon reached by connections that are kept alive."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1 << 16)), hard))
