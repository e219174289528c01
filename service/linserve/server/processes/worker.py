"""gunicorn's uvicorn worker, which also serves gRPC, sweeps stalled connections and stops when its master is gone."""

import asyncio
import os
import shutil
import signal
import socket
import time
from typing import Any, ClassVar, NoReturn

from uvicorn import Server
from uvicorn_worker import UvicornWorker

from linserve.server.context import Service
from linserve.server.http.connection import SWEEP, Connection
from linserve.server.http.tls import TlsConnection
from linserve.server.processes.children import exit_now, when_orphaned

# Seconds that requests in progress have left once the master has died.
ORPHAN_GRACE = 2
# Seconds that gRPC calls in progress have left after the drain delay. It is within the master's least patience.
GRPC_GRACE = 8


class _Server(Server):
    """uvicorn's server, which drains the worker's gRPC server in step with its own connections."""

    grpc: Any = None

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await asyncio.gather(super().shutdown(sockets), self._stop_grpc())

    async def _stop_grpc(self) -> None:
        if self.grpc:
            await asyncio.sleep(self.config.timeout_lame_duck)
            await self.grpc.stop(GRPC_GRACE)


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "loop": "uvloop",
        "interface": "asgi3",
        "ws": "none",
        "lifespan": "off",
        "access_log": False,
        "server_header": False,
        # The local rule needs the true peer, and no header may stand in for it.
        "proxy_headers": False,
        "limit_max_requests": None,
    }

    def handle_exit(self, sig: int, frame: object) -> None:
        """Also on SIGQUIT, which the master sends for Ctrl-C. The base class would go on serving."""
        self._exit()

    async def _serve(self) -> None:
        service: Service = self.app.service
        self.config.timeout_lame_duck = service.settings.drain_delay
        service.start()
        # uvicorn takes this signal while it serves, and raises it again when it has drained.
        signal.signal(signal.SIGTERM, self.handle_exit)
        when_orphaned(self.ppid, self._stop_without_master)
        watch = asyncio.create_task(self._watch(service))
        self.config.app = self.wsgi
        self.config.http = TlsConnection if service.certificate else Connection
        server = _Server(self.config)
        if self.app.grpc_address:
            from linserve.server.grpc.server import start

            server.grpc = await start(service, self.app.grpc_address)
        self._install_sigquit_handler()
        await server.serve(self.sockets)
        watch.cancel()

    async def _watch(self, service: Service) -> None:
        while True:
            # The master's own signal is lost on a worker that it reaches just after the fork.
            if service.changes.stopping:
                os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(SWEEP)
            self.notify()
            for connection in list(Connection.everyone):
                connection.sweep(service.settings.upload_timeout)

    def _stop_without_master(self) -> None:
        """Free the port at once for the next server, and keep the deadline that the master would have kept."""
        self.config.timeout_lame_duck = 0
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(ORPHAN_GRACE)
        self._exit()

    def _exit(self) -> NoReturn:
        self.app.service.recorder.close()
        if os.getppid() != self.ppid:
            shutil.rmtree(self.app.service.run_dir, ignore_errors=True)
        exit_now(0)
