"""The same Open Inference request gets the same outputs from MLServer and from linserve's import of its model."""

import json
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import requests

from tests.support.environments import environment
from tests.support.minio import free_port
from tests.support.server import Server, eventually

pytestmark = pytest.mark.external

HERE = Path(__file__).parent


@contextmanager
def mlserver(tables, folder):
    """Yields a function that posts to a real MLServer, which holds scikit-learn's fits of the tables."""
    tools = environment(HERE / "requirements/mlserver.txt")
    subprocess.run(
        [tools / "python", HERE / "fit_for_mlserver.py"], input=json.dumps(tables).encode(), cwd=folder, check=True
    )
    http, grpc = free_port(), free_port()
    settings = {
        "host": "127.0.0.1",
        "http_port": http,
        "grpc_port": grpc,
        "metrics_endpoint": None,
        "parallel_workers": 0,
    }
    (folder / "settings.json").write_text(json.dumps(settings))
    url = f"http://127.0.0.1:{http}"

    def ready():
        assert process.poll() is None
        with suppress(requests.ConnectionError):
            return all(session.get(f"{url}/v2/models/{name}/ready").ok for name in tables)

    with subprocess.Popen([tools / "mlserver", "start", "."], cwd=folder) as process, requests.Session() as session:
        session.trust_env = False
        try:
            eventually(ready, 90, 0.2)
            yield lambda path, json: session.post(url + path, json=json)
        finally:
            process.kill()


def requests_for(name, table):
    a, b = table["a"][:50], table.get("b", table["a"])[:50]
    if name == "categories":
        city = {"name": "city", "shape": [50], "datatype": "BYTES", "data": table["city"][:50]}
        inputs = [
            {"name": "a", "shape": [50, 1], "datatype": "FP64", "data": a},
            city | {"parameters": {"content_type": "str"}},
        ]
        return [{"inputs": inputs, "parameters": {"content_type": "pd"}}]
    rows = [list(row) for row in zip(a, b, strict=True)]
    tensor = {"name": "input-0", "shape": [50, 2], "datatype": "FP64", "data": rows}
    bodies = [{"inputs": [tensor]}, {"inputs": [tensor | {"shape": [1, 2], "datatype": "INT32", "data": [1, -2]}]}]
    if name != "regression":
        bodies.append({"inputs": [tensor], "outputs": [{"name": "predict_proba"}, {"name": "predict"}]})
    return bodies


def test_outputs_have_mlservers_names_shapes_types_and_values(tables, tmp_path, tmp_path_factory):
    store = tmp_path_factory.mktemp("imported")
    with mlserver(tables, tmp_path) as post_to_mlserver, Server(store) as server:
        for name, table in tables.items():
            command = ["import", tmp_path / name / "model.joblib", "--name", name, "--store", store]
            subprocess.run([sys.executable, "-m", "linserve", *command], check=True)
            eventually(lambda name=name: server.get(f"/v2/models/{name}/ready").ok)
            for body in requests_for(name, table):
                path, sent = f"/v2/models/{name}/infer", body | {"id": "same"}
                theirs, ours = post_to_mlserver(path, json=sent).json(), server.post(path, json=sent).json()
                for output in theirs["outputs"]:
                    output["data"] = pytest.approx(output["data"], abs=1e-12)
                compared = ("model_name", "model_version", "id", "outputs")
                assert {key: ours[key] for key in compared} == {key: theirs[key] for key in compared}
