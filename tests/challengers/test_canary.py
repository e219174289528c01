"""A canary in the store, and in a running server."""

import io
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from pytest import approx

import linserve
from linserve.cli import main
from linserve.errors import Conflict, Invalid
from tests.feedback.support import sales, trained
from tests.support.server import Server, eventually

TABLE = sales(200, seed=5).select("area", "city").with_row_index("id")
ROWS, IDS = TABLE["area", "city"].rows(), TABLE["id"].to_list()


def test_it_ends_with_a_promotion_or_a_rollback_and_outlasts_other_changes(tmp_path):
    store = linserve.Store(tmp_path)
    for promote in ("always", "never", "never"):
        trained(store, promote=promote)
    endings = [
        lambda: store.rollback("houses"),
        lambda: store.promote("houses", 1),
        lambda: store.stop_canary("houses"),
        lambda: CliRunner().invoke(main, ["promote", "houses", "--share", "0", "--store", store.location]),
        lambda: trained(store),
        lambda: store.rollback("houses"),
        lambda: store.promote("houses", 2),
    ]
    for end in endings:
        done = CliRunner().invoke(main, ["promote", "houses@2", "--share", "0.25", "--store", store.location])
        assert "houses@2 now answers 25%" in done.output
        trained(store, promote="never")
        store.prune("houses", 1)
        with pytest.raises(Conflict, match="is the canary"):
            store.delete("houses@2")
        assert [line.version for line in store.versions("houses") if line.canary] == [2]
        end()
        assert store.canary("houses").version is None


def test_a_damaged_log_does_not_bring_a_canary_back(tmp_path):
    store = linserve.Store(tmp_path)
    trained(store), trained(store, promote="never")
    store.start_canary("houses", 2, 0.5)
    store.stop_canary("houses")
    max((tmp_path / "models/houses/log").iterdir()).write_bytes(b"torn")
    trained(store, promote="never")
    assert store.canary("houses").version is None


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"features": ["area"]}, "does not take 'city'"),
        ({"target": "visits"}, "predicts 'visits'"),
        ({}, "no prediction intervals"),
    ],
)
def test_a_version_that_would_break_callers_is_refused(tmp_path, options, reason):
    store = linserve.Store(tmp_path)
    trained(store)
    model = trained(None, **options)
    store.save(
        replace(model, parameters=replace(model.parameters, interval_model=None, conformal=None)), promote="never"
    )
    before = store.state("houses")
    with pytest.raises(Conflict, match=reason):
        store.start_canary("houses", 2, 0.1)
    with pytest.raises(Conflict, match="live already"):
        store.start_canary("houses", 1, 0.1)
    with pytest.raises(Invalid, match="at most 1"):
        store.start_canary("houses", 2, 10)
    assert store.state("houses") == before


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The canary of houses lacks the live version's rare level, and has one that the live version lacks."""
    store, models = tmp_path_factory.mktemp("store"), {}
    for version, (extra, rows) in enumerate([("Zug", 12), ("Agen", 200)], 1):
        table = pl.concat([sales(3000, version, 30 * version), sales(rows).with_columns(city=pl.lit(extra))])
        options = {"features": ["area", "city"], "store": store, "promote": "never" if version > 1 else "always"}
        models[version] = linserve.train(table, target="price", name="houses", **options)
        linserve.train(sales(300, version), target="band", name="bands", **options)
    with Server(store, workers=2, default_model="houses") as server:
        for name in ("houses", "bands"):
            assert server.put(f"/models/{name}/canary", json={"version": 2, "share": 0.3}).json()["live"] == 1
        yield server, models, server.post("/predict", json={"instances": ROWS, "ids": IDS}).json()["versions"]


def test_each_row_of_a_batch_gets_all_the_figures_of_its_own_version(served):
    server, _, _ = served
    for name, extra in (("houses", {"interval": 0.9}), ("bands", {})):
        asked = {"instances": ROWS, "ids": IDS, "explain": True, "reasons": 2} | extra
        reply = server.post("/predict", json=asked | {"model": name}).json()
        alone = {v: server.post("/predict", json=asked | {"model": f"{name}@{v}"}).json() for v in (1, 2)}
        assert (reply["version"], reply["versions"].count(2)) == (1, approx(60, abs=20))
        assert reply["baselines"] == [alone[version]["baseline"] for version in reply["versions"]]
        assert "versions" not in alone[1]
        for field in alone[1].keys() - {"model", "version", "baseline", "classes"}:
            expected = [alone[version][field][row] for row, version in enumerate(reply["versions"])]
            assert rounded(reply[field]) == rounded(expected), field


def rounded(value):
    if isinstance(value, list | dict):
        return [rounded(each) for each in (value.items() if isinstance(value, dict) else value)]
    return rounded(list(value)) if isinstance(value, tuple) else round(value, 6) if type(value) is float else value


def test_an_id_meets_one_version_in_every_protocol_and_batch(served):
    server, _, versions = served
    records = TABLE.to_dicts()
    assert server.post("/v1/models/houses:predict", json={"instances": records}).json()["versions"] == versions
    assert server.post("/invocations", json={"dataframe_records": records[::-1]}).json()["versions"] == versions[::-1]
    as_csv = server.post(
        "/predict?model=houses@live&explain=true", data=TABLE.write_csv(), headers={"Accept": "text/csv"}
    )
    lines = pl.read_csv(io.BytesIO(as_csv.content))
    assert lines["version"].to_list() == versions
    assert lines.drop("prediction", "version").sum_horizontal().to_numpy() == approx(lines["prediction"].to_numpy())
    types = {"id": "INT64", "area": "FP64", "city": "BYTES"}
    tensors = [{"name": s.name, "shape": [200], "datatype": types[s.name], "data": s.to_list()} for s in TABLE]
    for extra in ({}, {"outputs": [{"name": "predict"}]}):
        outputs = server.post("/v2/models/houses/infer", json={"inputs": tensors} | extra).json()["outputs"]
        assert [(each["name"], each["data"] == versions) for each in outputs] == [("predict", False), ("version", True)]
    for row in range(12):
        one = server.post("/predict", json={"instances": [ROWS[row]], "ids": [row]}).json()
        lone = [each | {"shape": [1], "data": each["data"][:1]} for each in tensors[1:]]
        inferred = server.post("/v2/models/houses/infer", json={"inputs": lone, "id": str(row)}).json()
        assert (one["version"], int(inferred["model_version"]), "versions" in one) == (versions[row],) * 2 + (False,)


@pytest.mark.slow
def test_a_body_that_a_side_process_reads_is_divided_alike(served):
    server, _, versions = served
    assert server.post("/predict", json={"instances": TABLE.to_dicts() * 150}).json()["versions"] == versions * 150


def test_requests_without_ids_go_whole_and_at_random(served):
    server, models, _ = served
    replies = [server.post("/predict", json={"instances": ROWS[:3]}).json() for _ in range(60)]
    assert {reply["version"] for reply in replies} == {1, 2}
    for reply in replies:
        assert reply["predictions"] == approx(models[reply["version"]].predict(ROWS[:3]))


def test_levels_that_only_one_version_has(served):
    server, models, versions = served
    drawn = versions.index(2)

    def ask(city, **options):
        return server.post("/predict", json={"instances": [[80, city]], "ids": [drawn]} | options).json()

    assert ask("Zug")["version"] == 1
    assert ask("Agen")["code"] == "unknown_category"
    assert ask("Agen", unknown="average")["predictions"] == approx(models[2].predict([[80, "Agen"]]))
    assert ask("Oslo", unknown="average")["version"] == 2


@pytest.mark.slow
def test_each_version_records_and_counts_its_own_rows(served):
    server, _, versions = served
    before = server.metric("linserve_predictions_total", model="houses", version="2")
    assert server.put("/models/houses/recording").ok
    reply = server.post("/predict", json={"instances": ROWS, "ids": IDS}).json()
    assert server.metric("linserve_predictions_total", model="houses", version="2") - before == versions.count(2)
    records = linserve.Traffic("houses", server.store).records
    eventually(lambda: len(records()) == 200)
    found = records().sort(pl.col("id").cast(int))
    assert (found["version"].to_list(), found["input_city", "prediction"].rows()) == (
        versions,
        list(zip(TABLE["city"], reply["predictions"], strict=True)),
    )


def test_a_larger_share_keeps_its_ids_and_an_end_takes_effect_at_once(served):
    server, _, versions = served
    asked = {"instances": ROWS, "ids": IDS}
    assert server.put("/models/houses/canary", json={"version": 2, "share": 0.6}).ok
    wider = np.array(server.post("/predict", json=asked).json()["versions"])
    assert (wider >= versions).all()
    assert (wider == 2).sum() == approx(120, abs=25)
    assert server.delete("/models/houses/canary").json() == {"model": "houses", "live": 1, "version": None, "share": 0}
    assert "versions" not in server.post("/predict", json=asked).json()
    assert server.put("/models/houses/canary", json={"version": 2, "share": 0.3}).ok


@pytest.mark.slow
def test_a_row_outside_a_classifying_canarys_domain_stays_with_the_live_version(served):
    server, _, _ = served
    for features, promote in (("area", "always"), ("log(area)", "never")):
        options = {"name": "sold", "target": "sold", "features": features, "promote": promote}
        assert server.post("/train", params=options, data=sales(300).write_csv()).ok
    assert server.put("/models/sold/canary", json={"version": 2, "share": 1}).ok
    assert server.post("/predict", json={"model": "sold", "instances": [[0], [80]]}).json()["versions"] == [1, 2]
