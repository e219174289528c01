"""Two servers on one MinIO, which are stopped and killed, as is MinIO."""

from contextlib import suppress

import duckdb
import psutil
import pytest

import linserve
from linserve.store.traffic import RECORDS
from tests.feedback.support import sales, trained
from tests.support.minio import Minio, use_s3
from tests.support.server import Server, eventually, is_gone

pytestmark = pytest.mark.external

TABLE = sales(400, seed=1, shift=25).with_row_index("id")


def predict(server, rows):
    for start in range(0, len(rows), 10):
        part = rows[start : start + 10]
        assert server.post("/predict", json={"instances": part["area", "city"].rows(), "ids": part["id"].to_list()}).ok


def send_outcomes(server, rows):
    assert server.post("/feedback", data=rows["id", "price"].write_csv()).json()["accepted"] == len(rows)


def written(server):
    return server.metric("linserve_recorded_rows_total", status="written")


def kill(server, role=None):
    """Each process of the server, or those of one role. Some may end by themselves meanwhile."""
    killed = []
    for process in server.family():
        with suppress(psutil.NoSuchProcess):
            if role is None or f"linserve-{role}" in process.cmdline():
                process.kill()
                killed.append(process.pid)
    eventually(lambda: all(map(is_gone, killed)))


def test_outcomes_meet_records_across_servers_through_an_outage_and_kills(tmp_path, monkeypatch):
    with Minio(tmp_path) as minio:
        use_s3(monkeypatch, minio.port)
        store = minio.location("store")
        model, traffic = trained(store), linserve.Traffic("houses", store)
        with Server(store) as one, Server(store, workers=2) as other:
            assert one.put("/models/houses/recording").ok
            eventually(lambda: written(other) == 0)

            # Some outcomes come before their records, some to the other server, and some to both.
            send_outcomes(other, TABLE[:150].with_columns(price=0))
            predict(one, TABLE[:100])
            predict(other, TABLE[100:200])
            send_outcomes(one, TABLE[:200])
            send_outcomes(other, TABLE[150:200])
            eventually(lambda: written(one) == written(other) == 100)

            # Rows wait out an outage, and the death of the process that writes them.
            minio.stop()
            predict(other, TABLE[200:300])
            assert other.post("/feedback", json={"ids": [0], "actuals": [0]}).status_code == 503
            eventually(lambda: other.events("recording_failed"))
            kill(other, "side")
            minio.start()
            eventually(lambda: written(other) == 200)

            # An outcome that was acknowledged survives a kill at once, and records survive SIGTERM.
            send_outcomes(one, TABLE[200:])
            kill(one)
            expected = linserve.evaluate(model, TABLE[:300])["rmse"]
            eventually(lambda: other.get("/models/houses/performance").json()["unmatched"] == 100)
            assert other.metric("linserve_live_error", metric="rmse") == pytest.approx(expected)
            predict(other, TABLE[300:])
            assert other.stop() == 0

        report = traffic.measure()
        assert (report.versions[0].rows, report.unmatched) == (400, 0)
        assert report.versions[0].metrics["rmse"] == pytest.approx(linserve.evaluate(model, TABLE)["rmse"])

        assert traffic.erase([7]).records == 1
        files = traffic.store.traffic_files("houses")
        for file in files.files(RECORDS):
            (tmp_path / file.name).write_bytes(files.get(file))
        counts = duckdb.sql(f"SELECT count(DISTINCT id), count(*) FILTER (id = '7') FROM '{tmp_path}/*.parquet'")
        assert counts.fetchall() == [(399, 0)]

        traffic.store.delete("houses", force=True)
        assert traffic.store.backend.list("traffic") == []


def test_killing_the_master_alone_loses_nothing(tmp_path):
    trained(tmp_path)
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.record()
    with Server(tmp_path, workers=2) as server:
        predict(server, TABLE[:100])
        workers = server.workers()
        server.process.kill()
        eventually(lambda: all(is_gone(worker.pid) for worker in workers))
    assert len(traffic.records()) == 100
