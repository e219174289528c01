"""A real MinIO on loopback, with throwaway credentials."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

TOOLS = Path(__file__).parents[2] / ".tools" / "minio" / "bin"
BUCKET = "linserve"
USER, PASSWORD = "test-user", "test-password"
# Below the ephemeral ports of Linux and macOS.
FIXED_PORTS = range(21000, 27000)


def free_port():
    """A port that stays free: the system gives it to no connection, and no other test process chooses it."""
    for port in FIXED_PORTS:
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as claim, socket.socket() as probe:
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            claim.detach()  # The UDP port of that number is held until this process ends.
            return port
    raise AssertionError("No port is free.")


def s3_environment(port):
    """The variables that point a store at a loopback port. With keys given, no metadata address is asked."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "NO_PROXY": "127.0.0.1",
    }


def use_s3(monkeypatch, port):
    """Point this process, and those it starts, at the port and at nothing else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_environment(port).items():
        monkeypatch.setenv(name, value)


class Minio:
    """`with Minio(folder) as minio` serves one empty bucket. `stop` and `start` make an outage."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.environment = s3_environment(self.port)
        (self.folder / "data" / BUCKET).mkdir(parents=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def location(self, prefix):
        return f"s3://{BUCKET}/{prefix}"

    def start(self):
        program = shutil.which("minio") or shutil.which("minio", path=TOOLS)
        assert program, "These tests need MinIO: micromamba create -y -p .tools/minio -c conda-forge minio-server"
        settings = {"ROOT_USER": USER, "ROOT_PASSWORD": PASSWORD, "BROWSER": "off", "UPDATE": "off"}
        with (self.folder / "minio.log").open("ab") as log:
            self.process = subprocess.Popen(
                [program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.folder / "data"],
                env={"HOME": str(self.folder), "PATH": os.defpath} | {f"MINIO_{k}": v for k, v in settings.items()},
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + 60
        while not self._is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise AssertionError(f"MinIO did not start:\n{(self.folder / 'minio.log').read_text()}")
            time.sleep(0.05)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            direct.open(f"http://127.0.0.1:{self.port}/minio/health/cluster", timeout=2).close()
        except OSError:
            return False
        return True
