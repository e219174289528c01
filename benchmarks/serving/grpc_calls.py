"""gRPC calls per second of server CPU time, beside MLServer's.

A Python client cannot keep a fast server busy, so wall time would measure the client. Each server has one core.
"""

import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Any

import grpc
import numpy as np

from benchmarks.harness.load import CONNECTIONS, CONNECTIONS_FOR_BATCHES, SECONDS
from benchmarks.harness.processes import family
from benchmarks.harness.results import Result, rate, versus
from benchmarks.harness.run import OURS, Failed, Run, agree, interleave
from benchmarks.harness.servers import HOST, PATIENCE, Server, serving
from benchmarks.harness.traffic import MODELS
from benchmarks.serving.throughput import SAME_ANSWER
from linserve.server.grpc.codec import ModelInferRequest, ModelInferResponse
from linserve.server.grpc.messages import SERVICE

TARGET = 2


def _started(run: Run, name: str) -> tuple[Server, Any]:
    """A server, and its ModelInfer over bytes."""
    server = run.stack.enter_context(serving(run, name, with_grpc=True))
    channel = grpc.insecure_channel(f"{HOST}:{server.grpc_port}", [("grpc.enable_http_proxy", 0)])
    return server, run.stack.enter_context(channel).unary_unary(f"/{SERVICE}/ModelInfer")


def _request(rows: int, contents: str) -> bytes:
    matrix = MODELS["linear"].table(rows, seed=2).drop("y").to_numpy().astype("<f8")
    request = ModelInferRequest(model_name="linear")
    tensor = request.inputs.add(name="rows", datatype="FP64", shape=matrix.shape)
    if contents == "raw":
        request.raw_input_contents.append(matrix.tobytes())
    else:
        tensor.contents.fp64_contents.extend(matrix.ravel().tolist())
    return request.SerializeToString()


def _answer(infer: Any, request: bytes) -> Any:
    reply = ModelInferResponse.FromString(infer(request, timeout=PATIENCE, wait_for_ready=True))
    raw = reply.raw_output_contents
    return np.frombuffer(raw[0]) if raw else list(reply.outputs[0].contents.fp64_contents)


def _cpu_seconds(server: Server) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family(server.process))


def _seconds_each(server: Server, infer: Any, request: bytes, in_flight: int) -> float:
    """One round. A call that fails raises."""
    before, ends, count = _cpu_seconds(server), time.monotonic() + SECONDS, 0
    calls = deque(infer.future(request) for _ in range(in_flight))
    while calls:
        calls.popleft().result(PATIENCE)
        count += 1
        if time.monotonic() < ends:
            calls.append(infer.future(request))
    return (_cpu_seconds(server) - before) / count


def race(rows: int, contents: str, run: Run) -> Iterator[Result]:
    servers, request = {name: run.once(_started, name) for name in (OURS, "MLServer")}, _request(rows, contents)
    if not agree(*(_answer(infer, request) for _, infer in servers.values()), SAME_ANSWER):
        raise Failed(f"MLServer and {OURS} give different answers")
    in_flight = CONNECTIONS if rows == 1 else CONNECTIONS_FOR_BATCHES
    measures = {name: partial(_seconds_each, *server, request, in_flight) for name, server in servers.items()}
    work = f"gRPC, {'one row' if rows == 1 else f'{rows:,} rows'}, {contents} contents"
    yield versus(work, interleave(measures, run.rounds), rate, TARGET, ["per second of server CPU time"])


ROWS = {
    f"grpc-{size}-{contents}": partial(race, rows, contents)
    for size, rows in (("one", 1), ("batch", 1000))
    for contents in ("raw", "typed")
}
