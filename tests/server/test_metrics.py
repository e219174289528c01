import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from linserve.server.app import create_app
from linserve.server.monitoring.shared_counters import Tally
from linserve.server.settings import Settings
from linserve.store import Store
from tests.support.server import eventually
from tests.support.traffic import ONE_ROW, constant, save_versions


def totals(folder):
    sums = {}
    for key, numbers in Tally(folder).read():
        sums[key] = sums.get(key, 0) + sum(numbers)
    return sums


def test_a_new_process_carries_on_in_a_killed_ones_file(tmp_path):
    script = (
        "import os, pathlib; from linserve.server.monitoring.shared_counters import Tally\n"
        "tally = Tally(pathlib.Path())\n"
        "for n in range(1000): tally.series(('pages', str(n)), 22)[21] += 1\n"
        "os.kill(os.getpid(), 9)"
    )
    with closing(Tally(tmp_path)) as survivor:
        survivor.series(("pages", "0"), 22)[0] += 10
        for _ in range(3):
            assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=False).returncode == -9
    assert totals(tmp_path) == {("pages", str(n)): 3 if n else 13 for n in range(1000)}
    assert len(list(tmp_path.iterdir())) == 2


def test_threads_lose_no_count(tmp_path):
    def count(_):
        for n in range(50_000):
            tally.series((str(n % 50),), 1)[0] += 1

    with closing(Tally(tmp_path)) as tally, ThreadPoolExecutor(8) as pool:
        list(pool.map(count, range(8)))
    assert set(totals(tmp_path).values()) == {8000}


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
    assert server.metric("linserve_model_created_timestamp_seconds", model="counted") == 1798884000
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
