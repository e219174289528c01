"""Tables, jobs and processes that the tests of this folder share."""

import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.server import eventually

BOTH_WAYS = ["serve", pytest.param("flask", marks=pytest.mark.slow)]
ROWS = [{"area": 50 + 7 * i, "rooms": i % 4, "price": 10 + 2 * (50 + 7 * i) - 3 * (i % 4)} for i in range(12)]
COLUMNS = {name: [row[name] for row in ROWS] for name in ROWS[0]}
CSV = "area,rooms,price\n" + "".join(f"{row['area']},{row['rooms']},{row['price']}\n" for row in ROWS)
ESTIMATES = [10, 2, -3]
QUICK = {"target": "price", "data": ROWS}
ENDLESS = QUICK | {"name": "endless", "solver": "gradient", "epochs": 10**9, "log_every": 100_000}
ASYNC = {"Prefer": "respond-async"}


def submit(server, body, headers=None):
    """The path of a job that was accepted without waiting."""
    reply = server.post("/train", json=body, headers=ASYNC | (headers or {}))
    assert reply.status_code == 202, reply.text
    return reply.headers["Location"]


def started(server, body=ENDLESS):
    path = submit(server, body)
    eventually(lambda: server.get(path).json()["progress"])
    return path


def ended(server, path):
    return eventually(lambda: (job := server.get(path).json())["status"] not in ("queued", "running") and job)


def outcome(reply):
    return reply.status_code, reply.json().get("code")


def spooled(server):
    return list(server.tmp.glob("*/uploads/*"))


def child(server, role):
    """The server's supervisor, trainer or side process."""

    def find():
        for process in server.family():
            with suppress(psutil.Error):
                if f"linserve-{role}" in process.cmdline():
                    return process
        return None

    return eventually(find)


def shell(command, folder):
    """What a command line with curl in it prints."""
    script = f'curl() {{ command curl --noproxy "*" -sS "$@"; }}\n{command}'
    return subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True, check=True).stdout
