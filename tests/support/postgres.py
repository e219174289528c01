"""A real PostgreSQL on loopback. It refuses to run as root, so root runs it as nobody."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.support.minio import free_port

DEBIAN = Path("/usr/lib/postgresql")


def program(name):
    found = shutil.which(name) or max(DEBIAN.glob(f"*/bin/{name}"), default=None)
    assert found, "These tests need PostgreSQL: apt-get install postgresql"
    return found


@contextmanager
def postgres():
    """A connection to an empty database, in a time zone other than UTC."""
    user = {"user": "nobody", "group": "nogroup", "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user["user"])
        port, run = free_port(), {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **user}
        setup = ["--username=test", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8", "--no-sync"]
        subprocess.run([program("initdb"), "-D", "data", *setup], check=True, timeout=120, **run)
        settings = ["--listen_addresses=127.0.0.1", f"--port={port}", "--unix_socket_directories=", "--fsync=off"]
        with subprocess.Popen(
            [program("postgres"), "-D", "data", *settings, "--timezone=Asia/Kolkata"], **run
        ) as server:
            try:
                with _connect(port, server) as connection:
                    yield connection
            finally:
                server.send_signal(signal.SIGQUIT)


def _connect(port, server):
    deadline = time.monotonic() + 60
    while True:
        try:
            return psycopg.connect(host="127.0.0.1", port=port, user="test", dbname="postgres", autocommit=True)
        except psycopg.OperationalError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
