"""Starting linserve and each peer on one core, on loopback, and talking to them."""

import json
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from subprocess import Popen
from typing import Any

import psutil

from benchmarks.harness import traffic
from benchmarks.harness.processes import (
    LINSERVE,
    PROGRAMS,
    SERVER_CORE,
    complete,
    crashed,
    family,
    on_core,
    running,
    tools,
)
from benchmarks.harness.run import OURS, Failed, Run, Unavailable
from benchmarks.harness.traffic import MODELS, Request, Traffic

HOST = "127.0.0.1"
PEERS = ("MLServer", "KServe", "BentoML", "MLflow", "Flask")
PATIENCE = 180


@dataclass
class Server:
    """`start_seconds` ran from the launch to the first prediction."""

    name: str
    port: int
    process: Popen
    start_seconds: float = 0
    grpc_port: int = 0

    def connect(self) -> HTTPConnection:
        return HTTPConnection(HOST, self.port, timeout=PATIENCE)

    def send(self, request: Request, connection: HTTPConnection | None = None) -> tuple[int, bytes]:
        if connection is None:
            with closing(self.connect()) as connection:
                return self.send(request, connection)
        connection.request("GET" if request.body is None else "POST", *request)
        reply = connection.getresponse()
        return reply.status, reply.read()

    def ask(self, request: Request, connection: HTTPConnection | None = None) -> bytes:
        try:
            status, body = self.send(request, connection)
        except OSError as error:
            raise Failed(f"{self.name} did not answer {request.path}: {error}") from None
        if status // 100 != 2:
            raise Failed(f"{self.name} answered {request.path} with {status}: {body[:200]!r}")
        return body


def shared(run: Run, name: str, variant: str | None = None) -> Server:
    """A server of every model that stays up until the run ends. Get it through `run.once`."""
    return run.stack.enter_context(serving(run, name, tuple(MODELS), variant))


@contextmanager
def serving(
    run: Run, name: str, models: Sequence[str] = ("linear",), variant: str | None = None, with_grpc: bool = False
) -> Iterator[Server]:
    """`variant` names one of linserve's in programs/variants.py. MLServer always serves gRPC, and linserve if asked."""
    port, spare = free_ports()
    if name == OURS:
        folder, program = (
            run.new_folder(),
            [sys.executable, PROGRAMS / "variants.py", variant] if variant else [LINSERVE],
        )
        command = [*program, "serve", "--store", run.once(traffic.store, *models), "--port", port, "--workers", 1]
        command += ["--grpc-port", spare] * with_grpc
    else:
        folder = run.once(_pipelines, name, *models)
        command = _peer_command(name, run.once(tools, name.lower()), folder, port, spare)
    first = Traffic(models[0], 1, "arrays").request(name)
    with launched(name, command, folder, port, first) as server:
        server.grpc_port = spare
        yield server


def free_ports() -> list[int]:
    """Two different ones."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(2)]


@contextmanager
def launched(name: str, command: Sequence[Any], folder: Path, port: int, first: Request) -> Iterator[Server]:
    """A server on its core, once it has answered `first`."""
    started = time.perf_counter()
    with running(on_core(SERVER_CORE, command), folder) as process:
        server = Server(name, port, process)
        while not _answers(server, first):
            if process.poll() is not None or time.perf_counter() - started > PATIENCE:
                raise crashed(folder)
            time.sleep(0.005)
        server.start_seconds = time.perf_counter() - started
        _require_loopback(process)
        yield server


def _pipelines(run: Run, peer: str, *models: str) -> Path:
    """A folder of scikit-learn's fits, made in the peer's own environment."""
    folder, tables = run.new_folder(), [run.once(traffic.training_files) / f"{name}.csv" for name in models]
    complete([run.once(tools, peer.lower()) / "python", PROGRAMS / "pipelines.py", *tables], folder)
    return folder


def _peer_command(name: str, bin_folder: Path, folder: Path, port: int, spare_port: int) -> list[Any]:
    if name == "MLServer":
        configure_mlserver(folder, port, spare_port)
    program, *arguments = {
        "MLServer": "mlserver start .",
        "KServe": f"python -m serve_kserve --http_port {port} --enable_grpc false --enable_latency_logging false",
        "BentoML": f"bentoml serve serve_bentoml:Models --host {HOST} --port {port}",
        "MLflow": f"uvicorn --factory serve_mlflow:create_app --host {HOST} --port {port} --no-access-log",
        "Flask": f"gunicorn serve_flask:app --bind {HOST}:{port} --worker-class gthread --no-control-socket",
    }[name].split()
    return [bin_folder / program, *arguments]


def configure_mlserver(folder: Path, port: int, grpc_port: int) -> None:
    fastest = {"parallel_workers": 0, "debug": False, "metrics_endpoint": None, "gzip_enabled": False}
    (folder / "settings.json").write_text(
        json.dumps(fastest | {"host": HOST, "http_port": port, "grpc_port": grpc_port})
    )
    for model in (path.parent for path in folder.glob("*/model.joblib")):
        extra = {"predict_fn": "predict_proba"} if MODELS[model.name].two_classes else {}
        runtime = {
            "name": model.name,
            "implementation": "mlserver_sklearn.SKLearnModel",
            "parameters": {"extra": extra},
        }
        (model / "model-settings.json").write_text(json.dumps(runtime))


def _answers(server: Server, request: Request) -> bool:
    try:
        return server.send(request)[0] == 200
    except OSError:
        return False


def _require_loopback(process: Popen) -> None:
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            for connection in member.net_connections():
                if not connection.raddr and connection.laddr.ip not in (HOST, "::1", f"::ffff:{HOST}"):
                    raise Unavailable(f"was stopped, since it listens on {connection.laddr.ip}")
