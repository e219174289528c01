"""During an upgrade, the last release shares a store with this one. It must serve each model rightly or refuse it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import linserve
from linserve.errors import Conflict
from linserve.options import ALGORITHMS
from linserve.terms.formula import FUNCTIONS
from tests.store.make_fixture import FORMAT_2_MODELS, FORMAT_3_MODELS, INPUTS, MODELS, answers, table
from tests.support.server import Server, eventually

pytestmark = pytest.mark.external

LAST_RELEASE = "cb42dae"  # 0.3.0
ASKED = [{name: row[name] for name in INPUTS} for row in table(8, 2)]
# An algorithm or a term that is added fails here until it is known to be served rightly, or is refused.
SERVED = {
    **{f"{name}-plain": {"target": "area", "features": "age", "algorithm": name} for name in ALGORITHMS},
    **{f"{name}-term": {"target": "price", "features": f"{name}(sold)"} for name in FUNCTIONS.keys() - {"log"}},
    "logistic-plain": {"target": "dear", "features": "age", "algorithm": "logistic"},
    "deming-plain": {"target": "price", "features": "area", "algorithm": "deming"},
    "weighted": MODELS["linear"] | {"weights": "area"},
    **MODELS,
    **FORMAT_2_MODELS,
}


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """A server of the last release, which is installed from the repository's history."""
    source, installed, store = map(tmp_path_factory.mktemp, ("source", "installed", "store"))
    archive = subprocess.check_output(["git", "archive", LAST_RELEASE], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--system-certs"]
    subprocess.run([*install, "--python", sys.executable, "--target", installed, source], check=True)
    with Server(store, env={"PYTHONPATH": str(installed)}) as server:
        yield server


def reply_of(old, request):
    eventually(lambda: old.post("/predict", json=request).status_code != 404)
    return old.post("/predict", json=request).json()


def assert_serves(old, model):
    asked = [{name: row[name] for name in model.reader.names} for row in ASKED]
    expected, request = answers(model, asked), {"model": model.card.reference, "instances": asked}
    reply = reply_of(old, request | ({"interval": 0.9} if model.parameters.has_intervals else {}))
    if expected["labels"]:
        assert reply["predictions"] == expected["labels"]
        numbers = reply["probabilities"]
    else:
        numbers = np.column_stack([reply[key] for key in ("predictions", "intervals") if key in reply])
    assert np.array(numbers) == approx(np.array(expected["numbers"]))


@pytest.mark.parametrize("name", sorted(SERVED))
def test_it_serves_what_it_could_have_trained(old, name):
    assert_serves(old, linserve.train(table(100, 0), name=name, store=old.store, **SERVED[name]))


@pytest.mark.parametrize("name", FORMAT_3_MODELS)
def test_it_refuses_newer_models(old, name):
    linserve.train(table(100, 0), name=name, store=old.store, **FORMAT_3_MODELS[name])
    assert reply_of(old, {"model": name, "instances": ASKED})["code"] == "newer_format"


@pytest.mark.parametrize("group_by", [None, "rooms"])
def test_both_releases_append_to_one_model_and_count_each_table_once(old, group_by):
    tables, options = [table(60, seed) for seed in range(3)], {"name": f"both-{group_by}".lower(), "promote": "always"}
    linserve.train(tables[0], store=old.store, group_by=group_by, **options, **MODELS["linear"])
    assert old.post("/train", json=options | {"append": True, "data": tables[1]}).ok
    with pytest.raises(Conflict, match="already part"):
        linserve.train(tables[1][:30], append=True, store=old.store, **options)
    model = linserve.train(tables[2], append=True, store=old.store, **options)
    assert old.post("/train", json=options | {"append": True, "data": tables[2]}).json()["code"] == "already_appended"
    at_once = linserve.train([row for rows in tables for row in rows], **MODELS["linear"])
    assert model.predict(ASKED) == approx(at_once.predict(ASKED))


def test_it_refuses_an_append_that_would_lose_the_row_of_a_number_that_differs_once(old):
    tables = [[row | {"flag": int(at == 7)} for at, row in enumerate(table(60, seed))] for seed in range(2)]
    fit = {"target": "price", "exclude": [name for name in tables[0][0] if name not in ("price", "age", "flag")]}
    options = {"name": "flagged", "promote": "always"}
    linserve.train(tables[0], store=old.store, **options, **fit)
    assert old.post("/train", json=options | {"append": True, "data": tables[1]}).json()["code"] == "not_appendable"
    model = linserve.train(tables[1], append=True, store=old.store, **options)
    assert model.predict(tables[0]) == approx(linserve.train(tables[0] + tables[1], **fit).predict(tables[0]))


def test_it_serves_and_prunes_versions_with_deltas_and_refuses_to_append_to_them(old):
    store, options = linserve.Store(old.store), {"name": "deltas", "promote": "always"}
    linserve.train(table(2000, 0), store=store, **options, **MODELS["linear"])
    model = [linserve.train(table(10, seed), append=True, store=store, **options) for seed in range(1, 14)][-1]
    assert store.backend.list("models/deltas/bases")
    assert_serves(old, model)
    eventually(lambda: old.get("/models/deltas").json()["version"] == 14)
    assert old.post("/train", json=options | {"append": True, "data": table(10, 99)}).json()["code"] == "not_appendable"
    for version in range(1, 14):
        assert old.delete(f"/models/deltas@{version}").ok
    np.testing.assert_equal(store.sample("deltas").scores, model.sample.scores)


def test_it_shares_a_canary_and_recorded_traffic(old):
    store, rows = linserve.Store(old.store), table(200, 1)
    linserve.train(table(100, 0), name="traffic", store=store, **MODELS["ridge"])
    traffic = linserve.Traffic("traffic", store)
    traffic.feedback([row | {"id": number} for number, row in enumerate(rows)])
    linserve.train(like="traffic", from_feedback=True, promote="never", store=store)
    assert traffic.erase([7]).learned_by == [2]
    store.start_canary("traffic", 2, 1)
    setting = traffic.record(keep_days=7)
    assert_serves(old, store.load("traffic@2"))
    request, ids = {"model": "traffic", "instances": ASKED}, list("abcdefgh")
    # The server may hear of the canary before the recording. It gives rows ids only once it records them.
    eventually(lambda: "ids" in (reply := old.post("/predict", json=request).json()) and reply["version"] == 2)
    assert old.post("/predict", json=request | {"ids": ids}).json()["version"] == 2
    traffic.feedback(ids=ids, actuals=[200] * 8)
    # On a slow machine it answers before its writer has started, or with a report that took long to measure.
    report = eventually(lambda: len((found := old.get("/models/traffic/performance").json())["versions"]) > 1 and found)
    assert {each["version"]: each["rows"] for each in report["versions"]} == {1: 199, 2: 8}
    assert report["versions"][1]["metrics"]["rmse"] == approx(traffic.measure().versions[1].metrics["rmse"])
    assert old.put("/models/traffic/aliases/live", json={"version": 2}).ok
    assert (store.canary("traffic").version, traffic.recording) == (None, setting)
