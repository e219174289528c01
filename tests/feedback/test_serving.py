"""Recording, outcomes and live error through a real server."""

import io
from datetime import UTC, datetime
from itertools import count
from random import Random

import polars as pl
import pytest

import linserve
from tests.feedback.support import sales, stored_text, trained
from tests.support.server import WAYS, Server, eventually

ADMIN, READER = ({"Authorization": f"Bearer {token}"} for token in ("admin", "reader"))
ROWS = [{"area": 50.5, "city": "Nice"}, {"area": 70, "city": "Brest"}]
ARRAYS = [list(row.values()) for row in ROWS]
WITH_IDS = [row | {"ID": name} for row, name in zip(ROWS, ("a", 2), strict=True)]
TENSORS = [
    {"name": "area", "shape": [2], "datatype": "FP64", "data": [50.5, 70]},
    {"name": "city", "shape": [2], "datatype": "BYTES", "data": ["Nice", "Brest"]},
]
MATRIX = {"name": "x", "shape": [2, 2], "datatype": "BYTES", "data": ["50.5", "Nice", "70", "Brest"]}
ID_TENSOR = {"name": "id", "shape": [2], "datatype": "BYTES", "data": ["a", "2"]}
PREDICT, V1, INFER, MLFLOW = (
    "/predict?model={}&",
    "/v1/models/{}:predict?",
    "/v2/models/{}/infer?",
    "/invocations?model={}&",
)
NAMES = (f"model-{number}" for number in count())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    houses = trained(folder)
    with Server(folder, workers=2, admin_token="admin", read_token="reader") as server:
        server.houses = houses
        yield server


@pytest.fixture
def name(server):
    """A new model that is being recorded."""
    linserve.Store(server.store).save(server.houses, name := next(NAMES))
    assert server.put(f"/models/{name}/recording", headers=ADMIN).json() == {"model": name, "share": 1, "keep_days": 30}
    return name


def records_of(server, name):
    return server.get(f"/models/{name}/records?limit=10000", headers=ADMIN).json()["records"]


def send(server, url, body, **headers):
    arguments = {"data": body} if isinstance(body, bytes) else {"json": body}
    reply = server.post(url, headers=READER | headers, **arguments)
    assert reply.ok, reply.text
    return reply


def parquet(rows):
    pl.DataFrame(rows).write_parquet(file := io.BytesIO())
    return file.getvalue()


def test_every_protocol_records_the_ids_and_values_that_it_was_sent(server, name):
    requests = [
        (PREDICT, {"ids": ["a", 2], "instances": ARRAYS}),
        (PREDICT, {"instances": ROWS, "ids": ["a", 2.0]}),
        (PREDICT, {"instances": WITH_IDS}),
        (PREDICT, b"id,area,city\na,50.5,Nice\n2,70,Brest\n"),
        (PREDICT, b"area;city;id\n50,5;Nice;a\n70;Brest;2\n"),
        (V1, {"instances": ARRAYS, "parameters": {"ids": ["a", 2]}}),
        (V1, {"inputs": {"id": [["a"], [2]], "area": [50.5, 70], "city": ["Nice", "Brest"]}}),
        (INFER, {"inputs": [ID_TENSOR, *TENSORS]}),
        (INFER, {"inputs": [ID_TENSOR, MATRIX]}),
        (INFER, {"inputs": [MATRIX], "parameters": {"ids": ["a", 2]}}),
        (MLFLOW, {"dataframe_records": WITH_IDS}),
        (MLFLOW, {"dataframe_split": {"columns": list(WITH_IDS[0]), "data": [list(r.values()) for r in WITH_IDS]}}),
        (MLFLOW, {"dataframe_split": {"data": ARRAYS}, "params": {"ids": ["a", 2]}}),
    ]
    for url, body in requests:
        send(server, url.format(name) + "unknown=average", body)
    table = parquet([row | {"ID": str(row["ID"])} for row in WITH_IDS])
    reply = send(server, f"/predict?model={name}&unknown=average", table, **{"Content-Type": "application/parquet"})
    first, second = reply.json()["predictions"]
    found = [
        (r["id"], r["version"], r["input_area"], r["input_city"], r["prediction"]) for r in records_of(server, name)
    ]
    assert found == [("2", 1, 70, "Brest", second), ("a", 1, 50.5, "Nice", first)] * (len(requests) + 1)


@pytest.mark.parametrize("target", ["price", "sold", "band"])
def test_any_mix_of_requests_is_recorded_as_it_was_answered(server, target):
    trained(server.store, target, name := next(NAMES))
    server.put(f"/models/{name}/recording", headers=ADMIN)
    random, sent, started = Random(0), {}, datetime.now(UTC)
    cities = ["Lyon", "Nice", "a\tb", "a\nb", '{"city": "é\u2028\\"}']
    for request in range(30):
        rows = [[random.uniform(30, 150), random.choice(cities)] for _ in range(random.choice([1, 1, 3]))]
        ids = [f'é "{request}" {row}' for row in range(len(rows))]
        body = {"instances": rows, "ids": ids, "threshold": random.random() if target == "sold" else None}
        answers = send(server, f"/predict?model={name}&unknown=average", body).json()["predictions"]
        sent |= {id_: [*row, answer] for id_, row, answer in zip(ids, rows, answers, strict=True)}
    records = records_of(server, name)
    assert {r["id"]: [r["input_area"], r["input_city"], r["prediction"]] for r in records} == sent
    assert all(started < datetime.fromisoformat(r["time"]) < datetime.now(UTC) for r in records)


def test_rows_without_ids_get_ones_that_the_reply_gives(server, name):
    def ask(url, body, **headers):
        return send(server, url.format(name) + "unknown=average", body, **headers)

    given = [*ask(PREDICT, {"instances": ROWS}).json()["ids"], *ask(PREDICT, {"instances": ROWS[:1]}).json()["ids"]]
    given += ask(V1, {"inputs": ARRAYS}).json()["ids"] + ask(MLFLOW, {"dataframe_records": ROWS}).json()["ids"]
    given += ask(PREDICT, {"instances": [WITH_IDS[0], ROWS[1] | {"id": None}]}).json()["ids"]
    given += ask(PREDICT, b"id,area,city\nplain,1,Nice\n").json()["ids"]
    for request_id in (
        ask(PREDICT, b"area,city\n1,Nice\n2,Nice\n", Accept="text/csv").headers["linserve-id"],
        ask(INFER, {"inputs": TENSORS}).json()["id"],
        ask(INFER, {"inputs": TENSORS, "id": "own"}).json()["id"],
    ):
        given += [f"{request_id}-0", f"{request_id}-1"]
    assert sorted(record["id"] for record in records_of(server, name)) == sorted(set(given))
    assert len(set(given)) == 16
    assert {"a", "plain", "own-1"} <= set(given)


@pytest.mark.parametrize("ids", [["a"], ["a", None], ["a", ""], ["a", True], ["a", ["b"]], "ab", ["a", "b" * 257]])
def test_bad_ids_are_refused_whether_or_not_the_model_is_recorded(server, ids):
    reply = server.post("/predict?model=houses", json={"instances": [ARRAYS[0]] * 2, "ids": ids}, headers=READER)
    assert (reply.status_code, reply.json()["code"]) == (422, "invalid_ids")


def test_an_ids_key_inside_a_row_names_nothing(server, name):
    reply = send(server, f"/predict?model={name}", {"instances": [ROWS[0] | {"ids": ["inner"]}]})
    assert [record["id"] for record in records_of(server, name)] == reply.json()["ids"] != ["inner"]


def test_nothing_is_recorded_by_default_or_after_stopping(server, name):
    server.delete(f"/models/{name}/recording", headers=ADMIN)
    for model in (name, "houses"):
        assert "ids" not in send(server, f"/predict?model={model}", {"instances": ROWS[:1]}).json()
        assert records_of(server, model) == []
        assert server.get(f"/models/{model}/recording", headers=READER).json()["share"] == 0
    assert not (server.store / "traffic/houses").exists()


def test_a_share_of_a_large_request_is_recorded(server, name):
    server.put(f"/models/{name}/recording", json={"share": 0.05}, headers=ADMIN)
    rows = [{"id": f"row-{row}", "area": row, "city": f"Town {row % 3}"} for row in range(30_000)]
    send(server, f"/predict?model={name}&unknown=average", {"instances": rows})
    records = records_of(server, name)
    assert 1300 < len(records) < 1700
    assert all(
        (r["id"], r["input_city"]) == (f"row-{r['input_area']:.0f}", f"Town {r['input_area'] % 3:.0f}") for r in records
    )


@pytest.mark.slow
def test_outcomes_in_every_form_reach_the_api_and_prometheus(server, name):
    table = sales(200, seed=1, shift=30).with_row_index("id")
    send(server, "/predict", {"model": name, "instances": table["area", "city"].rows(), "ids": table["id"].to_list()})
    outcomes = table["id", "price"]
    for arguments in (
        {"json": {"model": name, "ids": list(range(40)), "actuals": table["price"][:40].to_list()}},
        {"json": {"model": name, "data": outcomes[40:80].to_dicts()}},
        {"data": outcomes[80:110].rename({"price": "actual"}).write_csv(), "params": {"model": name}},
        {"data": outcomes[110:140].write_ndjson(), "params": {"model": name}},
        {"json": outcomes[140:160].to_dict(as_series=False), "params": {"model": name}},
        {"files": {"data": parquet(outcomes[150:])}, "data": {"model": name}},
        {"json": {"model": name, "ids": ["unknown"], "actuals": [1]}},
    ):
        reply = server.post("/feedback", headers=ADMIN, **arguments)
        assert reply.ok, reply.text
    expected = linserve.evaluate(server.houses, table)["rmse"]
    eventually(lambda: server.metric("linserve_unmatched_outcomes", model=name) == 1)
    report = server.get(f"/models/{name}/performance", headers=READER).json()
    (version,) = report["versions"]
    assert (version["rows"], version["metrics"]["rmse"], report["unmatched"]) == (200, pytest.approx(expected), 1)
    assert server.metric("linserve_live_error", model=name, version="1", metric="rmse") == pytest.approx(expected)
    assert server.metric("linserve_promised_error", model=name, metric="rmse") == version["promised"]["rmse"]
    assert server.metric("linserve_live_loss_ratio_lower_bound", model=name) > 2
    assert server.metric("linserve_recorded_rows_total", model=name, status="written") == 200


@pytest.mark.slow
def test_versions_that_were_replaced_before_their_outcomes_came_are_still_judged(server):
    store, name = linserve.Store(server.store), next(NAMES)
    for promote in ("always", "always", "always", "never", "always"):
        store.save(server.houses, name, promote=promote)
    assert server.put(f"/models/{name}/recording", headers=ADMIN).ok

    def bound_after(version, shift):
        traffic = linserve.Traffic(f"{name}@{version}", store)
        traffic.feedback(sales(200, seed=version, shift=shift)["area", "city", "price"])
        assert server.get(f"/models/{name}/performance", headers=READER).ok
        eventually(lambda: server.metric("linserve_labelled_rows", model=name, version=str(version)))
        return server.metric("linserve_earlier_loss_ratio_lower_bound", model=name)

    assert bound_after(1, shift=0) is None
    assert bound_after(2, shift=30) < 1
    assert bound_after(4, shift=30) < 1, "It was never live."
    assert bound_after(3, shift=30) > 2
    assert bound_after(5, shift=0) is None


@pytest.mark.slow
def test_only_an_admin_sees_the_error_of_a_single_row(server, name):
    server.post("/feedback", json={"model": name, "instances": ROWS[:1], "actuals": [1]}, headers=ADMIN)
    for headers in (ADMIN, READER):
        report = server.get(f"/models/{name}/performance", headers=headers).json()
        assert [bool(report[key][0]["metrics"]) for key in ("versions", "periods")] == [headers is ADMIN] * 2
    assert "shown only to admins" in server.get(f"/console/models/{name}/performance", headers=READER).text
    assert server.metric("linserve_labelled_rows", model=name) == 1
    assert f'linserve_live_error{{metric="bias",model="{name}"' not in server.get("/metrics").text


def test_labelled_rows_can_be_sent_as_instances(server, name):
    body = {"model": name, "instances": [ROWS[0], ARRAYS[1]], "actuals": [1, 2]}
    assert server.post("/feedback", json=body, headers=ADMIN).json()["scored_by"] == 1
    assert [(r["input_city"], r["actual"]) for r in records_of(server, name)] == [("Nice", 1), ("Brest", 2)]


@pytest.mark.parametrize(
    ("body", "status", "code"),
    [
        ({"model": "nothing", "ids": [1], "actuals": [1]}, 404, "unknown_model"),
        ({"model": "houses", "ids": [1], "actual": [1]}, 422, "unknown_option"),
        ({"model": "houses", "data": "outcomes.csv"}, 422, "invalid_data"),
        ({"model": "houses", "data": ["outcomes.csv"]}, 422, "invalid_data"),
        ({"model": "houses", "ids": [1], "actuals": [[1]]}, 422, "nested_value"),
        ({"model": 3, "ids": [1], "actuals": [1]}, 422, "invalid_option"),
        ({"model": "houses"}, 422, "missing_data"),
    ],
)
def test_bad_feedback_is_refused(server, body, status, code):
    reply = server.post("/feedback", json=body, headers=ADMIN)
    assert (reply.status_code, reply.json()["code"]) == (status, code)


@pytest.mark.parametrize(
    "route",
    ["PUT recording", "DELETE recording", "GET records", "DELETE records?id=a", "POST ../../feedback"],
)
def test_only_an_admin_changes_or_reads_records(server, route):
    method, path = route.split()
    statuses = [server.request(method, f"/models/houses/{path}", headers=sent).status_code for sent in ({}, READER)]
    assert statuses == [401, 403]


def test_erasing_and_deleting_reach_the_rows_that_workers_still_hold(server, name):
    for text in ("erased-secret", "deleted-secret"):
        send(server, f"/predict?model={name}", {"instances": ROWS[:1], "ids": [text]})
    assert server.delete(f"/models/{name}/records?id=erased-secret", headers=ADMIN).json()["records"] == 1
    send(server, f"/predict?model={name}", {"instances": ROWS[:1], "ids": ["held-secret"]})
    assert server.delete(f"/models/{name}?force=true", headers=ADMIN).ok
    records_of(server, "houses")
    assert "secret" not in stored_text(server.store / "traffic" / name) + server.log


@pytest.mark.slow
def test_a_report_that_was_drawn_before_an_erasure_is_drawn_again(tmp_path):
    trained(tmp_path)
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.feedback(sales(60, 1).with_row_index("id"))
    linserve.train(like="houses", from_feedback=True, store=tmp_path)
    with Server(tmp_path, workers=1) as server:
        before = server.get("/models/houses@2/report").text
        assert before == server.get("/models/houses@2/report").text
        traffic.erase([5])
        is_stale = before == server.get("/models/houses@2/report").text
    assert not is_stale


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_stopping_loses_nothing_and_no_worker_loads_polars(tmp_path, way):
    trained(tmp_path)
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.record()
    with Server(tmp_path, way, workers=2) as server:
        server.post("/feedback", json={"ids": [0], "actuals": [1]})
        for number in range(40):
            send(server, "/predict", {"instances": ROWS[:1], "ids": [number]})
            if number == 20:
                assert eventually(lambda: server.get("/models/houses/performance").json()["versions"])[0]["rows"] == 1
        assert not any("polars" in region.path for worker in server.workers() for region in worker.memory_maps())
    assert sorted(traffic.records()["id"].cast(int)) == list(range(40))


@pytest.mark.slow
def test_predictions_go_on_while_the_store_cannot_be_written_and_drops_are_counted(tmp_path):
    trained(tmp_path)
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.record()
    obstacle = tmp_path / "traffic/houses/records"
    obstacle.touch()
    with Server(tmp_path, record_buffer_bytes=10_000) as server:
        for _ in range(20):
            assert len(send(server, "/predict", {"instances": ROWS[:1] * 10}).json()["ids"]) == 10
        eventually(lambda: server.events("recording_failed"))
        dropped = server.metric("linserve_recorded_rows_total", status="dropped")
        assert 100 < dropped < 200
        obstacle.unlink()
        eventually(lambda: server.metric("linserve_recorded_rows_total", status="written") == 200 - dropped)
    assert len(traffic.records()) == 200 - dropped


@pytest.mark.slow
def test_readers_do_not_wait_for_a_killed_worker_once_it_is_replaced(tmp_path):
    trained(tmp_path)
    linserve.Traffic("houses", tmp_path).record()
    (tmp_path / "traffic/houses/records").touch()  # So that the worker keeps its row.
    with Server(tmp_path) as server:
        (shared,) = server.tmp.glob("*/recorder")
        send(server, "/predict", {"instances": ROWS[:1]})
        assert any(shared.read_bytes())
        (worker,) = server.workers()
        worker.kill()
        eventually(lambda: not any(shared.read_bytes()))
