"""gunicorn's uvicorn worker, which also sweeps stalled connections and stops when its master is gone."""

import asyncio
import os
import shutil
import signal
import time
from typing import Any, ClassVar, NoReturn

from uvicorn_worker import UvicornWorker

from linserve.server.context import Service
from linserve.server.http.connection import SWEEP, Connection
from linserve.server.processes.children import exit_now, when_orphaned

# Seconds that requests in progress have left once the master has died.
ORPHAN_GRACE = 2


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "loop": "uvloop",
        "http": Connection,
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
        await super()._serve()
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
