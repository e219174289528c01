import subprocess
import sys
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from linserve.server.app import create_app
from linserve.server.monitoring import label_slots, metrics
from linserve.server.monitoring.shared_counters import PAGE, SharedCounters
from linserve.server.settings import Settings
from linserve.store import Store
from tests.support.server import eventually
from tests.support.traffic import ONE_ROW, constant, save_versions


def totals(folder):
    sums = {}
    for key, numbers in SharedCounters(folder).read():
        sums[key] = sums.get(key, 0) + sum(numbers)
    return sums


def test_a_new_process_carries_on_in_a_killed_ones_pages(tmp_path):
    script = (
        "import os, pathlib; from linserve.server.monitoring.shared_counters import SharedCounters\n"
        "counters = SharedCounters(pathlib.Path())\n"
        "for n in range(1000): counters.series(('pages', str(n)), 22)[21] += 1\n"
        "os.kill(os.getpid(), 9)"
    )
    SharedCounters(tmp_path).series(("pages", "0"), 22)[0] += 10
    for _ in range(3):
        assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == -9
    assert totals(tmp_path) == {("pages", str(n)): 3 if n else 13 for n in range(1000)}
    assert (tmp_path / "counters").stat().st_size == (1 + 4) * PAGE


def test_threads_lose_no_count(tmp_path):
    def count(_):
        for n in range(50_000):
            counters.series((str(n % 50),), 1)[0] += 1

    counters = SharedCounters(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(8)))
    assert set(totals(tmp_path).values()) == {8000}


def predict(counted, name, version, rows=1):
    metrics.VersionMetrics(counted, name, version).predicted(rows, 0, time.monotonic())


def rows_of(counted):
    return {labels: numbers[0] for labels, numbers in counted.totals()[metrics.PREDICTIONS].items()}


def test_counters_take_no_more_room_however_many_models_and_versions_pass(tmp_path):
    counted = metrics.ServerMetrics(tmp_path, models=3)
    for number in range(1, 2001):
        predict(counted, "promoted", number, rows=number)
        predict(counted, f"m{number}", 1)
    promoted = {("promoted", str(version)): version for version in range(1981, 2001)}
    assert rows_of(counted) == promoted | {("m1", "1"): 1, ("m2", "1"): 1, ("(other)", ""): 1998}
    assert counted.totals()[metrics.PREDICT_SECONDS][("promoted",)][:-1].sum() == 2000
    assert (tmp_path / "counters").stat().st_size == PAGE


def test_an_idle_models_slot_passes_on_without_its_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics, "RETRY", 0)
    one, another = (metrics.ServerMetrics(tmp_path, models=1) for _ in range(2))
    old, new = metrics.VersionMetrics(one, "old", 1), metrics.VersionMetrics(another, "new", 1)
    old.predicted(5, 0, time.monotonic())
    old.failed("missing_value", time.monotonic())
    new.predicted(7, 0, time.monotonic())
    assert rows_of(one) == {("old", "1"): 5, ("(other)", ""): 7}

    with monkeypatch.context() as later:
        later.setattr(label_slots, "IDLE", 0)
        new.predicted(1, 0, time.monotonic())
    old.predicted(2, 0, time.monotonic())
    predict(one, "new", 1)
    assert rows_of(one) == {("new", "1"): 2, ("(other)", ""): 9}
    assert not one.totals()[metrics.PREDICT_ERRORS]


def test_two_threads_that_begin_a_series_together_both_count(tmp_path, monkeypatch):
    def interrupted(*arguments):
        monkeypatch.undo()
        other.start()
        other.join(0.05)
        return array(*arguments)

    counted = metrics.ServerMetrics(tmp_path, models=1)
    fail = partial(metrics.VersionMetrics(counted, "houses", 1).failed, "missing_value", time.monotonic())
    other = threading.Thread(target=fail)
    monkeypatch.setattr(metrics, "array", interrupted)
    fail()
    other.join()
    assert counted.totals()[metrics.PREDICT_ERRORS] == {("houses", "1", "missing_value"): 2}


def test_series_stop_growing_with_the_models_and_the_total_stays_true(tmp_path):
    with closing(create_app(Settings(store=str(tmp_path), metrics_models=2))) as app:
        client = app.test_client()

        def series_after(names):
            for name in names:
                Store(tmp_path).save(constant(1, name))
                client.put(f"/models/{name}/aliases/live", json={"version": 1})
                assert client.post(f"/predict?model={name}", json=ONE_ROW).status_code == 200
            return [line for line in client.get("/metrics").text.splitlines() if 'model="' in line]

        few, many = series_after("xyz"), series_after("abcdefg")
    assert len(few) == len(many)
    assert [line for line in many if line.startswith("linserve_predictions_total")] == [
        'linserve_predictions_total{model="(other)",version=""} 8.0',
        'linserve_predictions_total{model="x",version="1"} 1.0',
        'linserve_predictions_total{model="y",version="1"} 1.0',
    ]


def test_totals_are_the_requests_sent(shared_server):
    server, labels = shared_server, {"model": "counted", "version": "1"}
    Store(server.store).save(constant(1, "counted"))
    server.put("/models/counted/aliases/live", json={"version": 1})
    assert server.metric("linserve_predictions_total", **labels) == 0
    assert server.metric("linserve_predict_errors_total", **labels) == 0
    assert server.metric("linserve_model_load_failures_total", model="counted") == 0
    assert server.metric("linserve_train_jobs_total", status="cancelled") == 0

    def send(rows):
        return server.post("/v1/models/counted/labels/live:predict", json={"instances": rows}).status_code

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(send, [[[1], [2], [3]]] * 40 + [[["text"]]] * 5)) == [200] * 40 + [422] * 5
    assert server.metric("linserve_predictions_total", **labels) == 120
    assert server.metric("linserve_predict_errors_total", **labels) == 5
    assert server.metric("linserve_predict_duration_seconds_count", model="counted") == 40
    route = "/v1/models/<name>/labels/<alias>:predict"
    assert server.metric("linserve_request_duration_seconds_bucket", route=route, status="200", le="+Inf") == 40
    assert server.metric("linserve_model_version", model="counted", alias="live") == 1
    assert eventually(lambda: server.metric("linserve_model_created_timestamp_seconds", model="counted")) == 1798884000
    assert server.metric("process_cpu_seconds_total") > 0
    assert server.metric("process_resident_memory_bytes") > 20e6

    server.put("/models/counted/aliases/staging", json={"version": 1})
    eventually(lambda: server.metric("linserve_model_created_timestamp_seconds", model="counted", alias="staging"))


def test_a_callers_text_makes_no_label(shared_server):
    shared_server.get("/zebra")
    shared_server.get("/models/zebra")
    shared_server.post("/v2/models/zebra/infer", json={})
    shared_server.post("/predict", json=ONE_ROW | {"model": "houses@zebra"})
    shared_server.request("PROPFIND", "/predict")
    text = shared_server.get("/metrics").text
    assert "zebra" not in text
    assert "PROPFIND" not in text


def test_only_recently_used_versions_of_stored_models_have_series(tmp_path):
    save_versions(Store(tmp_path), 25)
    app = create_app(Settings(store=str(tmp_path)))
    with closing(app):
        client = app.test_client()
        for version in range(24, 0, -1):
            client.post(f"/predict?model=houses@{version}", json=ONE_ROW)
        text = client.get("/metrics").text
        shown = [v for v in range(1, 26) if f'linserve_predictions_total{{model="houses",version="{v}"}}' in text]
        assert shown == [*range(1, 21), 25]
        client.delete("/models/houses?force=true")
        assert "houses" not in client.get("/metrics").text


@pytest.mark.external
def test_promtool_accepts_the_metrics(shared_server):
    shared_server.post("/predict", json={"instances": [[1, "Nice"]]})
    text = shared_server.get("/metrics").content
    check = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, check=False)
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")
