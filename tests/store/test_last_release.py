"""During an upgrade, the last release shares a store with this one. It must serve each model rightly or refuse it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import linserve
from linserve.options import ALGORITHMS
from linserve.terms.formula import FUNCTIONS
from tests.store.make_fixture import INPUTS, MODELS, answers, table
from tests.support.server import Server

pytestmark = pytest.mark.external

LAST_RELEASE = "aa9a752"
ITS_ALGORITHMS = {"linear", "ridge", "lasso", "elastic_net", "deming", "logistic"}
PLAIN = {name: MODELS[name] for name in ("linear", "ridge", "logistic", "multinomial")}
NEWER = {
    "threshold": MODELS["logistic"] | {"threshold": 0.3},
    **{name: {"target": "area", "features": "age", "algorithm": name} for name in ALGORITHMS.keys() - ITS_ALGORITHMS},
    **{name: {"target": "price", "features": f"{name}(sold)"} for name in FUNCTIONS.keys() - {"log"}},
}


@pytest.fixture(scope="module")
def last_release(tmp_path_factory):
    """The environment in which `python -m linserve` is the last release, installed from the repository's history."""
    source, installed = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("installed")
    archive = subprocess.check_output(["git", "archive", LAST_RELEASE], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--system-certs"]
    subprocess.run([*install, "--python", sys.executable, "--target", installed, source], check=True)
    return {"PYTHONPATH": str(installed)}


def test_it_serves_and_extends_plain_models_and_refuses_newer_ones(last_release, tmp_path):
    rows, more, store = table(100, 0), table(30, 1), tmp_path / "store"
    asked = [{name: row[name] for name in INPUTS} for row in table(8, 2)]
    models = {name: linserve.train(rows, name=name, store=store, **each) for name, each in (PLAIN | NEWER).items()}
    with Server(store, env=last_release) as old:
        for name in PLAIN:
            reply = old.post("/predict", json={"model": name, "instances": asked}).json()
            expected = answers(models[name], asked)
            if expected["labels"]:
                assert reply["predictions"] == expected["labels"]
                assert np.array(reply["probabilities"]) == approx(np.array(expected["numbers"]))
            else:
                assert reply["predictions"] == approx([numbers[0] for numbers in expected["numbers"]])
        for name in sorted(NEWER):
            reply = old.post("/predict", json={"model": name, "instances": asked})
            assert (reply.status_code, reply.json()["code"]) == (503, "newer_format"), name
        appended = old.post("/train", json={"name": "linear", "append": True, "data": more})
        assert appended.ok, appended.text
    at_once = linserve.train(rows + more, **PLAIN["linear"])
    assert linserve.Store(store).load("linear@2").predict(asked) == approx(at_once.predict(asked))


def test_it_serves_live_beside_a_canary_and_its_changes_end_that(last_release, tmp_path):
    store, asked = linserve.Store(tmp_path / "store"), [{name: row[name] for name in INPUTS} for row in table(8, 2)]
    for seed, promote in enumerate(["always", "always", "never", "never"]):
        linserve.train(table(100, seed), name="m", store=store, promote=promote, **PLAIN["linear"])
    with Server(store.location, env=last_release) as old:
        changes = [
            lambda: old.delete("/models/m@3"),
            lambda: old.post("/models/m/rollback"),
            lambda: old.put("/models/m/aliases/live", json={"version": 2}),
            lambda: old.delete("/models/m@4"),
        ]
        for change in changes:
            live = store.start_canary("m", 4, 1).live
            assert old.get("/models/m").json()["version"] == live
            assert old.post("/predict", json={"model": "m", "instances": asked}).json()["version"] == live
            assert change().ok
            assert store.canary("m").version is None


def test_it_never_counts_a_table_twice_however_many_were_appended(last_release, tmp_path):
    tables, store = [table(30, seed) for seed in range(14)], tmp_path / "store"
    asked = [{name: row[name] for name in INPUTS} for row in table(8, 99)]
    linserve.train(tables[0], store=store, promote="always", **PLAIN["linear"])
    with Server(store, env=last_release) as old:
        for rows in tables[1:13]:
            assert old.post("/train", json={"append": True, "promote": "always", "data": rows}).ok
        model = linserve.train(tables[13], append=True, promote="always", store=store)
        assert (model.card.provenance.tables, model.card.rows.read) == (14, 14 * 30)
        with pytest.raises(linserve.LinserveError, match="already part"):
            linserve.train(tables[1], append=True, store=store)
        assert old.post("/train", json={"append": True, "data": tables[1]}).json()["code"] == "not_appendable"
        reply = old.post("/predict", json={"model": "default@14", "instances": asked}).json()
        assert reply["predictions"] == approx(model.predict(asked))


def test_it_refuses_to_append_where_it_would_drop_an_option(last_release, tmp_path):
    def numbered(rows, first):
        return [row | {"day": day, "shop": day % 20} for day, row in enumerate(rows, first)]

    rows, more, store = numbered(table(100, 0), 0), numbered(table(60, 1), 100), tmp_path / "store"
    options = {"group_by": "shop", "order_by": "day", "std_errors": "hc3"}
    with Server(store, env=last_release) as old:
        for name, value in options.items():
            linserve.train(rows, name=name, store=store, **PLAIN["linear"], **{name: value})
            assert (
                old.post("/train", json={"name": name, "append": True, "data": more}).json()["code"] == "not_appendable"
            )
            assert linserve.train(more, name=name, append=True, store=store).card.rows.read == 160
