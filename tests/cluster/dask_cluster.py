"""A real Dask scheduler and workers, each a process of its own on loopback."""

import os
import subprocess
import sys

from distributed import Client

from tests.support.minio import free_port

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """The processes run in `folder`, and see only the AWS_* variables in `environment`."""

    def __init__(self, folder, workers=2, environment=None):
        self.folder, self.port, self._count = folder, free_port(), workers
        self.address = f"tcp://127.0.0.1:{self.port}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        self._environment = inherited | {"OMP_NUM_THREADS": "1", "TMPDIR": str(folder)} | (environment or {})
        self.workers = []

    def __enter__(self):
        self.scheduler = self._start("scheduler", "--port", str(self.port))
        try:
            self.fill()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in [*self.workers, self.scheduler]:
            self.kill(process)

    def fill(self):
        """Start workers in place of any that are dead."""
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < self._count:
            self.workers.append(self._start("worker", self.address, "--no-nanny", "--nthreads", "1"))
        with self.client() as client:
            if self._count:
                client.wait_for_workers(self._count, 60)

    def client(self):
        return Client(self.address, timeout=60, set_as_default=False)

    def kill_a_holder(self):
        """Kill the worker that holds the most results."""
        with self.client() as client:
            held = client.has_what()
            address = max(held, key=lambda worker: len(held[worker]))
            assert held[address]
            pid = client.run(os.getpid, workers=[address])[address]
        self.kill(next(worker for worker in self.workers if worker.pid == pid))

    @staticmethod
    def kill(process):
        process.kill()
        process.wait()

    def _start(self, *arguments):
        with (self.folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            return subprocess.Popen(command, cwd=self.folder, env=self._environment, stdout=log, stderr=log)
