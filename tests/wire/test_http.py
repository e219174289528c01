"""The protocols through a real server, by both ways in."""

import gzip
import io
import json
import subprocess
import sys

import polars as pl
import pytest

from linserve import Store, __version__
from tests.support.handmade import AREA, CITY, make_model
from tests.support.server import WAYS, Server, eventually

FIRST, SECOND = make_model([AREA, CITY]), make_model([AREA, CITY], seed=1)
ROWS = [[1.5, "Nice"], [3, "Lyon"]]
TENSORS = [
    {"name": "area", "shape": [2], "datatype": "FP64", "data": [1.5, 3]},
    {"name": "city", "shape": [2], "datatype": "BYTES", "data": ["Nice", "Lyon"]},
]


@pytest.fixture(scope="module", params=WAYS)
def server(request, tmp_path_factory):
    """Version 1 of houses is live, and version 2 is staging."""
    folder = tmp_path_factory.mktemp("store")
    store = Store(folder)
    store.save(FIRST)
    store.save(SECOND, promote="never")
    store.promote("houses", 2, "staging")
    with Server(folder, request.param) as running:
        yield running


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/predict", FIRST),
        ("/predict?model=houses@staging", SECOND),
        ("/v1/models/houses:predict", FIRST),
        ("/v1/models/houses/versions/2:predict", SECOND),
        ("/v1/models/houses/labels/staging:predict", SECOND),
        ("/v1/models/Houses:predict", FIRST),
        ("/invocations", FIRST),
        ("/invocations/", FIRST),
        ("/invocations?model=houses@2", SECOND),
    ],
)
def test_each_route_reaches_the_version_it_names(server, path, model):
    reply = server.post(path, data=json.dumps({"instances": ROWS}))
    assert reply.json()["predictions"] == model.predict(ROWS).tolist()


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("houses", FIRST),
        ("houses/versions/2", SECOND),
        ("houses/versions/staging", SECOND),
        ("HOUSES/versions/v0.1.0", FIRST),
    ],
)
def test_v2_reaches_the_version_it_names(server, path, model):
    body = gzip.compress(json.dumps({"inputs": TENSORS}).encode())
    reply = server.post(f"/v2/models/{path}/infer", data=body, headers={"Content-Encoding": "gzip"})
    assert reply.json()["outputs"][0]["data"] == model.predict(ROWS).tolist()


def test_tables_go_in_and_csv_comes_out(server):
    frame, parquet = pl.DataFrame(ROWS, ["area", "city"], orient="row"), io.BytesIO()
    frame.write_parquet(parquet)
    reply = server.post(
        "/invocations", data=parquet.getvalue(), headers={"Content-Type": "application/vnd.apache.parquet"}
    )
    assert reply.json()["predictions"] == FIRST.predict(ROWS).tolist()
    reply = server.post("/predict", data=frame.write_csv(), headers={"Content-Type": "text/csv", "Accept": "text/csv"})
    assert pl.read_csv(reply.content)["prediction"].to_list() == FIRST.predict(ROWS).tolist()
    assert reply.headers["Linserve-Model"] == "houses@1"


def test_errors_take_each_protocols_shape(server):
    native, mlflow = (server.post(path, json={"instances": [[1, "Metz"]]}) for path in ("/predict", "/invocations"))
    assert (native.status_code, native.headers["Content-Type"]) == (422, "application/json")
    assert (native.json()["row"], native.json()["column"]) == (0, "city")
    assert mlflow.json() == native.json() | {"error_code": "BAD_REQUEST", "message": native.json()["error"]}
    assert server.post("/v2/models/absent/infer", json={"inputs": TENSORS}).status_code == 404
    assert server.post("/predict", data='{"instances":' + "[" * 100_000).status_code == 400


def test_metadata_describes_the_models(server):
    assert server.get("/v2").json()["version"] == server.get("/version").text == __version__
    for probe in ("/v2/health/live", "/v2/health/ready", "/ping", "/health"):
        assert server.get(probe).json() == {"live": True, "ready": True}
    assert server.get("/v2/").json() == server.get("/v2").json()
    assert server.get("/v2/models/Houses/versions/1.0/ready").json() == {"name": "Houses", "ready": True}
    assert server.get("/v2/models/houses/versions/stagin/ready").status_code == 404
    assert server.get("/v1/models").json() == server.get("/v2/models").json() == {"models": ["houses"]}
    assert server.get("/v1/models/houses/labels/staging").json()["model_version_status"][0]["version"] == "2"
    assert server.get("/v2/models/houses/versions/2/ready").json() == {"name": "houses", "ready": True}
    assert server.get("/v2/models/houses/versions/9/ready").status_code == 404
    assert [tensor["datatype"] for tensor in server.get("/v2/models/houses").json()["inputs"]] == ["FP64", "BYTES"]
    assert server.post("/v2/repository/index").json() == [
        {"name": "houses", "version": "1", "state": "READY", "reason": ""}
    ]


def test_version_labels_mean_the_live_version_until_they_are_aliases(server):
    def answering(label):
        reply = server.post(f"/v2/models/Iris.Model/versions/{label}/infer", json={"inputs": TENSORS}).json()
        return reply.get("code") or f"{reply['model_name']} {reply['model_version']}"

    for model in (FIRST, SECOND):
        Store(server.store).save(model, "iris-model", "always")
    eventually(lambda: answering("v0.1.0") == "Iris.Model 2")
    server.put("/models/iris-model/aliases/v0-1-0", json={"version": 1})
    assert [answering("v0.1.0"), answering("v0.2.0")] == ["Iris.Model 1", "unknown_alias"]
    server.delete("/models/iris-model?force=true")


def test_answering_json_imports_no_heavy_library():
    script = """
import sys
from tests.support.calls import PREDICT, V1, answer
from tests.support.handmade import as_objects, every_kind, random_cells
model = every_kind()
rows = as_objects(model.card.inputs, random_cells(model.card.inputs, 50))
for rule in (PREDICT, V1):
    answer(rule, model, {"instances": rows, "interval": 0.9, "explain": True})
print(*sorted({"polars", "pandas", "scipy", "sklearn"} & set(sys.modules)), "done")
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "done\n"
