"""The gRPC port of a real server."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub
from hypothesis import given
from hypothesis import strategies as st

from linserve.errors import LinserveError
from linserve.server.codecs.call import Call
from linserve.server.grpc import codec
from linserve.server.grpc.messages import METHODS, SERVICE
from linserve.store import Store
from tests.support.grpc_calls import ask, channel_to, predicted, raw
from tests.support.handmade import AREA, CITY, make_model
from tests.support.server import Server, eventually
from tests.support.traffic import constant, save_versions

INFER = f"/{SERVICE}/ModelInfer"
Code = grpc.StatusCode
TOWNS = make_model([AREA, CITY], name="towns")


def typed(datatype, field, values, name="area", shape=None):
    return {"name": name, "datatype": datatype, "shape": shape or [len(values)], "contents": {field: values}}


def refusal(call, *arguments, **fields):
    with pytest.raises(grpc.RpcError) as raised:
        call(*arguments, **fields)
    return raised.value.code(), dict(raised.value.trailing_metadata()).get("linserve-code")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("store"))
    save_versions(store, 2)
    for model in (TOWNS, make_model([AREA], name="line"), constant(1, "counted")):
        store.save(model)
    with Server(store.location, grpc_port=0, workers=2, max_predict_bytes=6 << 20) as server:
        yield server


@pytest.fixture
def channel(server):
    with channel_to(server) as channel:
        yield channel


def test_typed_columns_get_the_answers_of_http(server, channel):
    inputs = [typed("BYTES", "bytes_contents", [b"Nice", b"Lyon"], "city"), typed("FP64", "fp64_contents", [1.5, 2])]
    parameters = {"explain": {"bool_param": True}}
    reply = ask(channel, "ModelInfer", model_name="towns", id="a1", inputs=inputs, parameters=parameters)
    body = {"model": "towns", "instances": [[1.5, "Nice"], [2, "Lyon"]]}
    outputs = {output.name: output for output in reply.outputs}
    assert list(outputs["predict"].contents.fp64_contents) == server.post("/predict", json=body).json()["predictions"]
    assert (reply.model_name, reply.model_version, reply.id) == ("towns", "1", "a1")
    assert (list(outputs["contributions"].shape), list(reply.raw_output_contents)) == ([2, 2], [])


@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_BATCH is Linux's")
def test_grpcs_threads_yield_to_an_event_loop_that_is_scheduled_as_before(server):
    def is_settled(worker):
        with suppress(ProcessLookupError):  # A thread has ended since it was listed.
            policies = {thread.id: os.sched_getscheduler(thread.id) for thread in worker.threads()}
            return policies[worker.pid] == os.SCHED_OTHER and os.SCHED_BATCH in policies.values()

    eventually(lambda: sum(map(is_settled, server.workers())) == 2)


@pytest.mark.parametrize("datatype", sorted(codec.CONTENTS.keys() - {"BOOL", "BYTES"}))
def test_every_numeric_datatype_is_read(channel, datatype):
    reply = ask(channel, "ModelInfer", model_name="line", inputs=[typed(datatype, codec.CONTENTS[datatype], [3, 100])])
    assert list(reply.outputs[0].contents.fp64_contents) == predicted(channel, [[3], [100]], model_name="line")


def test_a_version_or_an_alias_can_be_asked_for(channel):
    assert [predicted(channel, [[2]], model_version=version) for version in ("", "1", "live")] == [[2], [1], [2]]


@pytest.mark.slow
@pytest.mark.parametrize("rows", [300_000, 700_000])
def test_large_batches_on_a_thread_or_in_a_side_process(server, channel, rows):
    X = np.random.default_rng(0).normal(size=(rows, 1))
    assert predicted(channel, X, model_name="line") == Store(server.store).load("line").predict(X).tolist()


@pytest.mark.parametrize(
    ("fields", "status", "code"),
    [
        (raw([[1]], "huoses"), Code.NOT_FOUND, "unknown_model"),
        (raw([[1]], ""), Code.INVALID_ARGUMENT, "model_required"),
        (raw([[1]], "ü" * 9000), Code.INVALID_ARGUMENT, "invalid_name"),
        (raw([[1, 2]]), Code.INVALID_ARGUMENT, "wrong_length"),
        (raw([[1]]) | {"raw_input_contents": [b"123"]}, Code.INVALID_ARGUMENT, "invalid_request"),
        (raw([[1]]) | {"raw_input_contents": [b"1234"] * 2}, Code.INVALID_ARGUMENT, "invalid_request"),
        (raw([[1]]) | {"outputs": [{"name": "other"}]}, Code.INVALID_ARGUMENT, "unknown_output"),
        ({"inputs": [typed("FP64", "fp32_contents", [1])]}, Code.INVALID_ARGUMENT, "invalid_tensor"),
        (
            {"inputs": [typed("FP64", "fp64_contents", [1] * 6, shape=[-2, -3])]},
            Code.INVALID_ARGUMENT,
            "invalid_request",
        ),
        ({"inputs": [typed("BYTES", "bytes_contents", [b"\xff"])]}, Code.INVALID_ARGUMENT, "invalid_request"),
        (raw(np.zeros((800_000, 1))), Code.RESOURCE_EXHAUSTED, "body_too_large"),
        (raw(np.zeros((1_000_000, 1))), Code.RESOURCE_EXHAUSTED, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused(channel, fields, status, code):
    assert refusal(ask, channel, "ModelInfer", **{"model_name": "houses"} | fields) == (status, code)


tensors = st.builds(
    typed,
    st.sampled_from([*codec.CONTENTS, "FP16", "other"]),
    st.sampled_from(["fp64_contents", "int_contents", "bool_contents"]),
    st.lists(st.integers(0, 1), max_size=4),
    st.sampled_from(["area", "city", "id", ""]),
    st.lists(st.integers(-2, 4), max_size=3),
)
messages = st.builds(
    codec.ModelInferRequest,
    model_name=st.just("towns"),
    inputs=st.lists(tensors, max_size=3),
    raw_input_contents=st.lists(st.binary(max_size=16), max_size=2),
)


@given(st.binary(max_size=40) | messages.map(lambda message: message.SerializeToString()))
def test_any_message_gives_rows_or_one_of_our_errors(content):
    try:
        cells, _ = codec.decode(Call(content, {}, (), {})).read(TOWNS)
    except LinserveError:
        return
    assert cells.shape[1] == 2


def test_metadata_is_that_of_http(server, channel):
    reply, expected = ask(channel, "ModelMetadata", name="towns"), server.get("/v2/models/towns").json()
    assert [{"name": t.name, "datatype": t.datatype, "shape": list(t.shape)} for t in reply.inputs] == expected[
        "inputs"
    ]
    assert [ask(channel, "ModelReady", name=name).ready for name in ("towns", "absent")] == [True, False]
    assert [each.name for each in ask(channel, "RepositoryIndex").models] == server.get("/v2/models").json()["models"]
    assert ask(channel, "ServerMetadata").name == "linserve"


def test_reflection_describes_both_services(channel):
    requests = [{"list_services": ""}, *({"file_containing_symbol": s} for s in (SERVICE, "grpc.health.v1.Health"))]
    listed, *files = ServerReflectionStub(channel).ServerReflectionInfo(ServerReflectionRequest(**r) for r in requests)
    ours, health = (FileDescriptorProto.FromString(f.file_descriptor_response.file_descriptor_proto[0]) for f in files)
    assert {each.name for each in listed.list_services_response.service} == {SERVICE, "grpc.health.v1.Health"}
    assert (tuple(method.name for method in ours.service[0].method), health.service[0].name) == (METHODS, "Health")


@pytest.mark.slow
def test_calls_are_counted_watched_for_drift_and_recorded(server, channel):
    assert server.put("/models/counted/recording", json={}).ok
    before = server.metric("linserve_request_duration_seconds_count", route=INFER, status="200") or 0
    inputs = [typed("FP64", "fp64_contents", [1, 2]), typed("BYTES", "bytes_contents", [b"a", b"b"], "id")]
    ask(channel, "ModelInfer", model_name="counted", inputs=inputs)
    refusal(predicted, channel, [[1, 2]], model_name="counted")
    assert server.metric("linserve_request_duration_seconds_count", route=INFER, status="200") == before + 1
    assert {"route": INFER, "status": 422, "model": "counted"}.items() <= server.events("request_failed")[-1].items()
    assert {record["id"] for record in server.get("/models/counted/records").json()["records"]} == {"a", "b"}
    eventually(lambda: server.get("/models/counted/drift").json()["rows"] == 2)


@pytest.mark.slow
def test_a_canary_takes_the_same_ids_as_over_http(server, channel):
    save_versions(Store(server.store), 2, "tried")
    assert server.put("/models/tried/canary", json={"version": 1, "share": 0.5}).ok
    ids = [f"row-{number}" for number in range(40)]
    inputs = [typed("FP64", "fp64_contents", [2] * 40), typed("BYTES", "bytes_contents", [*map(str.encode, ids)], "id")]
    figures, versions = ask(channel, "ModelInfer", model_name="tried", inputs=inputs).outputs
    expected = server.post("/predict", json={"model": "tried", "instances": [[2]] * 40, "ids": ids}).json()
    assert list(figures.contents.fp64_contents) == list(versions.contents.int64_contents) == expected["predictions"]
    assert set(expected["predictions"]) == {1, 2}


@pytest.mark.slow
def test_a_call_whose_message_never_comes_is_ended(tmp_path):
    done = threading.Event()
    silence = iter(lambda: done.wait(30), True)
    with Server(tmp_path, grpc_port=0, upload_timeout=1) as server, channel_to(server) as channel:
        assert refusal(channel.stream_unary(INFER), silence) == (Code.DEADLINE_EXCEEDED, "request_timeout")
        done.set()


@pytest.mark.slow
def test_tokens_and_their_limits_hold(tmp_path):
    for name in ("houses", "housing-secret"):
        save_versions(Store(tmp_path), 1, name)
    token = "0123456789abcdef"
    (path := tmp_path / "tokens.toml").write_text(f'[a]\ntoken = "{token}"\nallow = ["predict"]\nmodels = ["houses*"]')
    with Server(tmp_path, grpc_port=0, tokens_file=path) as server, channel_to(server) as channel:
        assert (ask(channel, "ServerLive").live, ask(channel, "ServerReady").ready) == (True, True)
        for method in set(METHODS) - {"ServerLive", "ServerReady"}:
            assert refusal(ask, channel, method, "wrong") == (Code.UNAUTHENTICATED, "unauthorized")
        for method in (name for name in METHODS if name.startswith("Model")):
            fields = raw([[1]], "housing-secret") if method == "ModelInfer" else {"name": "housing-secret"}
            assert refusal(ask, channel, method, token, **fields) == (Code.PERMISSION_DENIED, "model_not_allowed")
        with pytest.raises(grpc.RpcError, match="no such model"):
            predicted(channel, [[1]], token, model_name="houses-secret")
        assert [each.name for each in ask(channel, "RepositoryIndex", token).models] == ["houses"]
        assert predicted(channel, [[1]], token) == [1]


@pytest.mark.slow
def test_draining_tells_health_at_once_and_finishes_calls(tmp_path):
    save_versions(Store(tmp_path), 1)
    with Server(tmp_path, grpc_port=0, drain_delay=5) as server, channel_to(server) as channel:
        health, has_stopped = HealthStub(channel), threading.Event()
        watch = health.Watch(HealthCheckRequest(service=SERVICE), timeout=30)
        assert next(watch).status == health.Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING
        assert refusal(health.Check, HealthCheckRequest(service="other"))[0] == Code.NOT_FOUND

        def late():
            has_stopped.wait(30)
            yield codec.ModelInferRequest(**raw([[1]])).SerializeToString()

        def is_refused():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", int(server.grpc_address.rpartition(":")[2])))

        accepted = channel.stream_unary(INFER).future(late())
        server.process.send_signal(signal.SIGTERM)
        assert [each.status for each in watch] == [HealthCheckResponse.NOT_SERVING]
        assert (predicted(channel, [[1]]), ask(channel, "ServerReady").ready) == ([1], False)
        eventually(is_refused)
        has_stopped.set()
        assert codec.ModelInferResponse.FromString(accepted.result(30)).model_version == "1"
        assert server.process.wait(30) == 0
        assert all(line.startswith("{") and '"error"' not in line for line in server.log.splitlines()), server.log


@pytest.mark.slow
def test_a_port_is_never_shared_with_another_server(server, tmp_path):
    command = [sys.executable, "-m", "linserve", "serve", "--port=0", "--grpc-port", server.grpc_address.split(":")[1]]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert run.returncode
    assert "is in use" in run.stderr
    assert "--grpc-port" in run.stderr
