"""GET /jobs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from linserve.server.jobs.records import JobRecord, JobRecords, new_id
from linserve.store import Store
from tests.support.server import Server, eventually

ADMIN = {"Authorization": "Bearer admin-secret"}
BODY = {"target": "y", "data": {"x": [1, 2, 3, 5], "y": [2.5, 4, 7, 9]}}
ENDLESS = {"solver": "gradient", "learning_rate": 1e-9, "epochs": 10**9}


@pytest.mark.slow
def test_jobs_are_listed_in_order_and_a_waiting_caller_s_can_be_cancelled(tmp_path):
    with Server(tmp_path, admin_token="admin-secret") as server, ThreadPoolExecutor() as pool:

        def listed(query="", headers=ADMIN):
            return server.get(f"/jobs{query}", headers=headers).json()["jobs"]

        waiting = pool.submit(server.post, "/train", json=BODY | ENDLESS | {"name": "first"}, headers=ADMIN)
        [first] = eventually(listed)
        for options in ({"name": "second"}, {"name": "third", "target": "private"}):
            server.post("/train", json=BODY | options, headers=ADMIN | {"Prefer": "respond-async"})
        assert [job["name"] for job in listed()] == ["first", "second", "third"]
        assert server.delete(f"/jobs/{first['id']}", headers=ADMIN).json()["status"] == "cancelled"
        assert waiting.result().json()["code"] == "job_cancelled"

        eventually(lambda: not listed("?ended=0"))
        assert [(job["status"], job["version"]) for job in listed()] == [("failed", None), ("succeeded", 1)]
        assert "private" in str(listed())
        assert "private" not in str(listed(headers={}))
        assert server.get("/jobs?ended=101").status_code == 422


def test_the_store_gives_every_unfinished_job_and_passes_over_a_damaged_record(tmp_path):
    store = Store(tmp_path)
    records, running, ended = (
        JobRecords(store),
        JobRecord(new_id(), status="running"),
        JobRecord(new_id(), status="cancelled"),
    )
    records.beat(running, 0)
    records.end(ended)
    store.backend.create(f"jobs/{new_id()}.even", b"{")
    assert [job.id for job in records.recent(0)] == [running.id]
    assert [job.id for job in records.recent(5)] == [running.id, ended.id]
