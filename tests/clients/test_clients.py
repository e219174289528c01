"""Other servers' own clients, unmodified, against a real server."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import linserve
from tests.support.environments import environment
from tests.support.server import Server

pytestmark = pytest.mark.external

HERE = Path(__file__).parent
WAYS = [
    *("triton binary", "triton json", "triton gzip", "triton deflate"),
    *("kserve v1 rows", "kserve v1 lists", "kserve v2 binary", "kserve v2 json"),
    *("mlflow frame", "mlflow array", "mlflow columns"),
]


def test_real_clients_get_the_models_own_answers(tables, tmp_path):
    """One test, because loading the clients takes longer than all their calls."""
    python = environment(HERE / "requirements/clients.txt") / "python"
    store = linserve.Store(tmp_path)
    for name, table in tables.items():
        store.save(linserve.train(table, target="y"), name=name)
    with ExitStack() as stack:
        # MLflow's client cannot name a model, so each is the default of a server of its own.
        jobs = {
            name: {
                "port": stack.enter_context(Server(tmp_path, default_model=name)).port,
                "columns": {key: column for key, column in table.items() if key != "y"},
            }
            for name, table in tables.items()
        }
        run = subprocess.run([python, HERE / "drive.py"], input=json.dumps(jobs), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    for name, seen in json.loads(run.stdout).items():
        model = store.load(name)
        expected = model.predict(tables[name]).tolist()
        assert {way: seen[way] for way in WAYS} == dict.fromkeys(WAYS, expected), name
        assert seen["triton ready"] + seen["kserve v1 ready"] + seen["kserve v2 ready"] == [True] * 8
        assert seen["triton absent"] is False
        assert [tensor["name"] for tensor in seen["triton metadata"]["inputs"]] == list(jobs[name]["columns"])
        assert {entry["name"]: entry["state"] for entry in seen["triton index"]} == dict.fromkeys(tables, "READY")
        assert seen["mlflow version"] == linserve.__version__
        assert "Row 0 has 9 values" in seen["kserve error"]
        if model.card.classes:
            assert_allclose(seen["triton probabilities"], model.predict_proba(tables[name]))
        else:
            assert "no output 'predict_proba'" in seen["triton error"]
