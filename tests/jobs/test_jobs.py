"""Following, cancelling and limiting jobs."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from linserve.server.jobs import threads
from tests.jobs.support import ASYNC, BOTH_WAYS, CSV, ENDLESS, QUICK, child, ended, outcome, spooled, started, submit
from tests.support.server import Server, eventually


@pytest.fixture(scope="module", params=BOTH_WAYS)
def server(request, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store"), request.param, max_queued_jobs=2, train_wait=60) as server:
        assert server.post("/train", json=QUICK | {"name": "base"}).status_code == 201
        yield server
        eventually(lambda: not spooled(server))


def test_a_job_ends_with_its_card_and_cannot_then_be_cancelled(server):
    reply = server.post("/train", json=QUICK | {"name": "later"}, headers={"Prefer": "wait=5, Respond-Async"})
    assert (reply.status_code, reply.json()["status"]) == (202, "queued")
    assert reply.headers["Location"] == f"/jobs/{reply.json()['id']}"
    job = ended(server, reply.headers["Location"])
    assert (job["status"], job["model"]) == ("succeeded", server.get("/models/later").json())
    assert outcome(server.delete(reply.headers["Location"])) == (409, "job_ended")


@pytest.mark.parametrize("job_id", ["0" * 40, "x", "..", "%2e%2e", "a%0a", "é" * 300])
def test_an_unknown_job_is_not_found(server, job_id):
    assert [server.request(method, f"/jobs/{job_id}x").status_code for method in ("GET", "DELETE")] == [404, 404]
    assert outcome(server.get(f"/jobs/{'0' * 40}")) == (404, "unknown_job")


@pytest.mark.slow
def test_a_full_queue_refuses_until_a_job_is_cancelled(server):
    running = started(server)
    dropped, kept = (submit(server, QUICK | {"name": name}) for name in ("dropped", "kept"))
    refusal = server.post("/train", json=QUICK)
    assert outcome(refusal) == (429, "queue_full")
    assert int(refusal.headers["Retry-After"]) > 0
    assert server.post("/evaluate?model=base", data=CSV).status_code == 200
    assert child(server, "trainer").nice() == min(child(server, "supervisor").nice() + 5, 19)
    eventually(lambda: server.get(running).json()["progress"]["detail"])

    for path in (dropped, running, running):
        reply = server.delete(path)
        assert (reply.status_code, reply.json()["status"]) == (200, "cancelled")
    assert ended(server, kept)["status"] == "succeeded"
    assert [server.get(f"/models/{name}").status_code for name in ("endless", "dropped")] == [404, 404]
    assert server.metric("linserve_train_jobs_total", status="cancelled") == 2


def test_stalled_uploads_are_capped_and_leave_other_routes_answering(server):
    head = b"POST /train?target=y HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\nx,y\n"
    with ExitStack() as stack:
        for _ in range(threads.ALL):
            stack.enter_context(server.connect()).sendall(head)
        eventually(lambda: len(spooled(server)) == threads.ALL)
        assert outcome(server.post("/train", json=QUICK)) == (429, "busy")
        assert server.get("/metrics").status_code == 200
    eventually(lambda: server.post("/train", json=QUICK).status_code == 201)


@pytest.mark.slow
def test_waits_past_the_cap_are_answered_with_a_job(tmp_path):
    with Server(tmp_path, max_queued_jobs=40, train_wait=60) as server, ThreadPoolExecutor(threads.WAITS) as pool:
        blocker = started(server)
        waits = [pool.submit(server.post, "/train", json=QUICK) for _ in range(threads.WAITS)]
        eventually(lambda: len(server.get("/jobs").json()["jobs"]) == threads.WAITS + 1)
        assert server.post("/train", json=QUICK).status_code == 202
        server.delete(blocker)
        assert sorted(wait.result().json()["version"] for wait in waits) == list(range(1, threads.WAITS + 1))


@pytest.mark.slow
def test_a_slow_job_becomes_a_202_and_is_stopped_at_the_time_limit(tmp_path):
    with Server(tmp_path, train_wait=0.05, train_timeout=0.3) as server:
        reply = server.post("/train", json=ENDLESS)
        assert reply.status_code == 202
        assert ended(server, reply.headers["Location"])["error"]["code"] == "train_timeout"


@pytest.mark.slow
def test_a_job_is_stopped_at_the_memory_limit_and_the_next_one_runs(tmp_path):
    hungry = b'{"target": "y", "data": [' + b'{"x":[]},' * 3_000_000 + b"{}]}"
    with Server(tmp_path, train_memory=200 << 20) as server:
        assert outcome(server.post("/train", data=hungry)) == (413, "train_memory")
        assert server.post("/train", json=QUICK).status_code == 201


@pytest.mark.slow
def test_only_an_admin_trains_cancels_or_reads_why_a_job_failed(tmp_path):
    admin, reader = ({"Authorization": f"Bearer {token}"} for token in ("admin-token-12345", "read-token-123456"))
    with Server(tmp_path, admin_token="admin-token-12345", read_token="read-token-123456") as server:
        assert server.post("/train", json=QUICK, headers=reader | ASYNC).status_code == 403
        path = submit(server, QUICK | {"data": [*QUICK["data"], {"area": "secret", "rooms": 1, "price": 1}]}, admin)
        assert server.post("/train", json=QUICK, headers=admin).status_code == 201
        full, withheld = (server.get(path, headers=caller) for caller in (admin, reader))
        assert "secret" in full.text
        assert "secret" not in withheld.text
        assert withheld.json()["error"]["code"] == full.json()["error"]["code"]
        assert (server.get(path).status_code, server.delete(path, headers=reader).status_code) == (401, 403)
        assert [server.post("/evaluate", data=CSV, headers=caller).status_code for caller in (reader, {})] == [200, 401]
        assert "admin-token" not in " ".join(word for process in server.family() for word in process.cmdline())
