"""Processes that die, servers that stop, stores that vanish, and replicas."""

import json
import signal

import pytest

from linserve.server.jobs.records import JobRecords
from linserve.server.processes import memory
from linserve.store import Store
from tests.jobs.support import CSV, ENDLESS, QUICK, child, ended, outcome, spooled, started, submit
from tests.support.minio import Minio, use_s3
from tests.support.server import Server, eventually, is_gone

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "store", train_wait=60) as server:
        yield server


def recorded(server, path):
    return JobRecords(Store(server.store)).read(path.removeprefix("/jobs/"))


def test_a_dead_trainer_fails_its_job_and_is_replaced(server):
    running, waiting = started(server), submit(server, QUICK)
    child(server, "trainer").kill()
    error = ended(server, running)["error"]
    assert (error["code"], "Killed" in error["error"]) == ("trainer_died", True)
    assert ended(server, waiting)["status"] == "succeeded"

    idle = child(server, "trainer")
    idle.kill()
    eventually(lambda: not idle.is_running())
    assert server.post("/train", json=QUICK).status_code == 201


def test_a_dead_supervisor_is_replaced_and_its_jobs_fail(server):
    jobs = started(server), submit(server, QUICK)
    trainer = child(server, "trainer")
    child(server, "supervisor").kill()
    eventually(lambda: is_gone(trainer.pid))
    assert [ended(server, path)["error"]["code"] for path in jobs] == ["job_lost"] * 2
    assert server.post("/train", json=QUICK).status_code == 201
    eventually(lambda: not spooled(server))


def test_a_dead_workers_upload_is_removed_and_its_job_goes_on(server):
    path = started(server)
    with server.connect() as client:
        client.sendall(b"POST /train?target=y HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\nx,y\n")
        eventually(lambda: len(spooled(server)) == 2)
        server.workers()[0].kill()
        eventually(lambda: len(spooled(server)) == 1)
    assert spooled(server)[0].name in path
    assert server.delete(path).json()["status"] == "cancelled"


def test_nothing_outlives_a_killed_master(server):
    assert server.post("/train", json=QUICK).status_code == 201
    assert server.post("/evaluate", data=CSV).status_code == 200
    path = started(server)
    family = server.family()
    assert len(family) == 5
    server.process.send_signal(signal.SIGKILL)
    eventually(lambda: all(is_gone(process.pid) for process in family))
    assert recorded(server, path).error["code"] == "shutting_down"
    assert not spooled(server)


def test_on_shutdown_jobs_finish_within_the_grace_or_fail_with_the_reason(server):
    assert server.post("/train", json=QUICK).status_code == 201
    jobs = [submit(server, body) for body in (QUICK, QUICK, ENDLESS, QUICK)]
    family = [*server.family(), child(server, "trainer")]
    server.process.terminate()
    assert server.process.wait(60) == 0
    assert all(is_gone(process.pid) for process in family)
    ends = [recorded(server, path) for path in jobs]
    assert [job.error["code"] if job.error else job.status for job in ends] == ["succeeded"] * 2 + ["shutting_down"] * 2


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.external)])
def shared_store(request, tmp_path, monkeypatch):
    if request.param == "folder":
        yield tmp_path
        return
    with Minio(tmp_path) as minio:
        use_s3(monkeypatch, minio.port)
        yield minio.location("replicas")


def test_another_replica_follows_and_cancels_a_job(shared_store):
    with Server(shared_store) as server, Server(shared_store, "flask") as other:
        running, queued, last = started(server), submit(server, ENDLESS), submit(server, QUICK)
        assert other.get(queued).json()["status"] == "queued"
        first = other.get(running).json()["updated"]
        eventually(lambda: (job := other.get(running).json())["updated"] > first and job["progress"])
        for path in (queued, running):
            assert other.delete(path).status_code in (200, 202)
            assert ended(other, path)["status"] == "cancelled"
        assert ended(other, last)["model"]["version"] == 1


def test_a_store_outage_is_a_503_and_mends_unaided(server, tmp_path):
    done = submit(server, QUICK)
    ended(server, done)
    running = started(server)
    eventually(lambda: recorded(server, done).has_ended)
    server.store.rename(tmp_path / "away")
    assert outcome(server.post("/train", json=QUICK)) == (503, "store_unavailable")
    assert outcome(server.get(done)) == (503, "store_unavailable")
    assert server.delete(running).json()["status"] == "cancelled"
    (tmp_path / "away").rename(server.store)
    eventually(lambda: recorded(server, running).status == "cancelled")
    assert server.post("/train", json=QUICK).json()["version"] == 2


def test_the_trainer_stays_flat_over_retrains_and_shrinks_after_a_big_job(server):
    def retrain(times):
        assert {server.post("/train?target=price", data=CSV).status_code for _ in range(times)} == {201}
        return [memory.held_by(child(server, role).pid) / memory.MIB for role in ("trainer", "supervisor")]

    warm, trainer = retrain(30), child(server, "trainer")
    assert retrain(200) == pytest.approx(warm, abs=15)
    assert child(server, "trainer") == trainer

    big = json.dumps({"target": "y", "data": [{"x": i / 7, "y": i % 13 / 3} for i in range(1_000_000)]})
    assert server.post("/train", data=big).status_code == 201
    assert retrain(1)[0] < 256
