"""Load from wrk, on the core that the servers do not use."""

import shutil
import subprocess
from typing import NamedTuple

from benchmarks.harness.processes import CLIENT_CORE, PROGRAMS, on_core
from benchmarks.harness.run import Failed, Run
from benchmarks.harness.servers import HOST, PATIENCE, Server
from benchmarks.harness.traffic import Request

SECONDS = 1
# wrk does not count what is in flight at the end, so many large requests at once would understate a slow server.
CONNECTIONS, CONNECTIONS_FOR_BATCHES = 16, 4
BATCH_BYTES = 10_000


class Load(NamedTuple):
    seconds_each: float
    p99: float


def load(run: Run, server: Server, request: Request) -> Load:
    """One round. A reply that is not 2xx, or a broken connection, fails it."""
    if not shutil.which("wrk"):
        raise Failed("wrk is not installed")
    (body := run.folder / "body").write_bytes(request.body)
    connections = CONNECTIONS_FOR_BATCHES if len(request.body) > BATCH_BYTES else CONNECTIONS
    command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}", "--timeout", PATIENCE, "-s", PROGRAMS / "post.lua"]
    command += [f"-H{name}: {value}" for name, value in request.headers.items()]
    command += [f"http://{HOST}:{server.port}{request.path}", "--", body]
    done = subprocess.run(list(map(str, on_core(CLIENT_CORE, command))), capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"wrk could not load {server.name}: {done.stdout} {done.stderr}")
    replies, microseconds, p99, faults = map(int, done.stdout.splitlines()[-1].split())
    if faults:
        raise Failed(f"{server.name} refused or dropped {faults:,} requests to {request.path}")
    # This waits out the requests that wrk left behind, which would take the core from the next server.
    server.ask(request)
    return Load(microseconds / 1e6 / max(replies, 1), p99 / 1e6)
