"""The command, HTTP and Python give the same export."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from click.testing import CliRunner
from pytest import approx

import linserve
from linserve.cli import main
from linserve.store import Store
from tests.support.handmade import AREA, CITY, SOLD, make_model
from tests.support.problems import mixed_table, with_gaps
from tests.support.server import Server

READER = {"Authorization": "Bearer read-secret"}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Store("store").save(make_model([AREA, CITY, SOLD]))
    return Store("store").load("houses")


def run(line):
    return CliRunner().invoke(main, ["export", "houses", *line.split(), "--store", "store"], catch_exceptions=False)


def test_the_ending_or_the_format_decides_what_is_written(model):
    said = json.loads(run("-o m.SQL --dialect sqlite --table t --json").stdout)
    assert said == {"model": "houses", "version": 1, "file": "m.SQL", "format": "sql", "dialect": "sqlite"}
    assert Path("m.SQL").read_text() == linserve.to_sql(model, "sqlite", "t")
    assert run("-o - --format sql").stdout == linserve.to_sql(model, "duckdb", "input")
    run("-o m.onnx.gz")
    assert gzip.decompress(Path("m.onnx.gz").read_bytes()) == linserve.to_onnx(model).SerializeToString()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("-o m.pmml", ".sql, .onnx or .joblib"),
        ("-o m", "--format"),
        ("-o m.onnx --dialect sqlite", "only to SQL"),
        ("-o m.joblib --table t", "only to SQL"),
        ("-o m.sql --dialect oracle", "duckdb"),
        ("-o - --format sql --json", "standard output"),
    ],
)
def test_a_refusal_writes_nothing(model, line, said):
    result = run(line)
    assert (result.exit_code, said in result.stderr) == (2, True)
    assert [path.name for path in Path().iterdir()] == ["store"]


def test_onnx_without_its_extra_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "pip install onnx" in run("-o m.onnx").stderr


def test_the_graph_has_a_tensor_for_each_input_and_only_standard_operators(model):
    graph = linserve.to_onnx(model).graph
    double, text = onnx.TensorProto.DOUBLE, onnx.TensorProto.STRING
    tensors = [
        (t.name, t.type.tensor_type.elem_type, len(t.type.tensor_type.shape.dim)) for t in (*graph.input, *graph.output)
    ]
    assert tensors == [("area", double, 1), ("city", text, 1), ("sold", double, 1), ("prediction", double, 1)]
    assert {node.domain for node in graph.node} == {"", "ai.onnx.ml"}


@pytest.mark.slow
def test_a_reader_downloads_what_python_gives(model):
    with Server(Path("store").resolve(), read_token="read-secret", admin_token="admin-secret") as server:
        assert server.get("/models/houses/export").status_code == 401
        sql = server.get("/models/houses/export?dialect=postgres&table=a.b", headers=READER)
        assert sql.text == linserve.to_sql(model, "postgres", "a.b")
        assert sql.headers["Content-Disposition"] == 'attachment; filename="houses@1.sql"'
        graph = server.get("/models/houses@1/export?format=onnx", headers=READER)
        assert graph.content == linserve.to_onnx(model).SerializeToString()
        for query in ("format=joblib", "format=onnx&table=t", "dialect=x", "dialekt=sqlite"):
            assert server.get(f"/models/houses/export?{query}", headers=READER).status_code == 422
        assert server.get("/models/houses@9/export", headers=READER).status_code == 404
        (worker,) = server.workers()
        assert not any("onnx" in region.path for region in worker.memory_maps())


def test_the_server_imports_neither_library():
    code = "import sys, linserve.server.app; sys.exit(len({'sqlglot', 'onnx'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_card_holds_the_imputed_means(tmp_path):
    frame = with_gaps(mixed_table(0), ["a", "city"], 0.2)
    card = linserve.train(frame, target="y", features="a,b,city", store=tmp_path, name="m").card
    assert card.imputed_means == Store(tmp_path).card("m").imputed_means == {"a": approx(frame.a.mean())}


def test_a_card_from_the_last_release_gains_its_imputed_means():
    store = Store(Path(__file__).parents[1] / "store/fixtures/format-1/store")
    fills = {line.name: store.load(line.name).parameters.fills for line in store.models()}
    assert any(fills.values())
    assert {name: store.card(name).imputed_means for name in fills} == fills
