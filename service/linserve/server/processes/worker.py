"""gunicorn's uvicorn worker, which also sweeps stalled connections and stops when its master is gone."""

import asyncio
import os
import shutil
import signal
from typing import Any, ClassVar

from uvicorn_worker import UvicornWorker

from linserve.server.context import Service
from linserve.server.http.connection import SWEEP, Connection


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
        """On SIGQUIT, which the master sends for Ctrl-C. The base class would go on serving."""
        os._exit(0)

    async def _serve(self) -> None:
        service: Service = self.app.service
        self.config.timeout_lame_duck = service.settings.drain_delay
        service.start()
        watch = asyncio.create_task(self._watch(service))
        await super()._serve()
        watch.cancel()

    async def _watch(self, service: Service) -> None:
        while os.getppid() == self.ppid:
            # The master's own signal is lost on a worker that it reaches just after the fork.
            if service.changes.stopping:
                os.kill(os.getpid(), signal.SIGTERM)
            await asyncio.sleep(SWEEP)
            self.notify()
            for connection in list(Connection.everyone):
                connection.sweep(service.settings.upload_timeout)
        # The master was killed, so nobody else will stop this worker or clear the folder.
        shutil.rmtree(service.run_dir, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
