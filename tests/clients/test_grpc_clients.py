"""tritonclient's and KServe's gRPC clients, unmodified, against a real server with TLS and a token."""

import json
import subprocess
from pathlib import Path

import pytest

import linserve
from tests.support.certificates import certificate
from tests.support.environments import environment
from tests.support.server import Server

pytestmark = pytest.mark.external

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def server(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grpc")
    for name, table in tables.items():
        linserve.train(table, target="y", name=name, store=folder / "store")
    with Server(folder / "store", grpc_port=0, read_token="secret", **certificate(folder)) as server:
        yield server


@pytest.mark.parametrize(("client", "requirements"), [("triton", "triton-grpc.txt"), ("kserve", "clients.txt")])
def test_real_clients_get_the_models_own_answers(server, tables, client, requirements):
    columns = {name: {key: column for key, column in table.items() if key != "y"} for name, table in tables.items()}
    job = {"address": server.grpc_address, "certificate": server.env["LINSERVE_TLS_CERT"], "token": "secret"}
    command = [environment(HERE / "requirements" / requirements) / "python", HERE / "drive_grpc.py", client]
    run = subprocess.run(command, input=json.dumps(job | {"columns": columns}), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    everything = json.loads(run.stdout)
    for name, table in tables.items():
        seen, model = everything[name], linserve.Store(server.store).load(name)
        assert list(seen["answers"].values()) == [model.predict(table).tolist()] * 2, name
        assert (seen["ready"], seen["refusal"]) == ([True] * 3, "StatusCode.UNAUTHENTICATED")
        if client == "triton":
            assert (seen["inputs"], set(seen["index"])) == (list(columns[name]), set(tables))
    if client == "triton":
        rows = list(zip(*columns["regression"].values(), strict=True))
        body = {"model": "regression", "instances": rows, "interval": 0.9}
        over_http = server.post("/predict", json=body, headers={"Authorization": "Bearer secret"}).json()
        assert everything["regression"]["intervals"] == over_http["intervals"]
