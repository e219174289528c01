"""Real servers under load while things go wrong. LINSERVE_SOAK=1 makes these long; -s prints their figures."""

import http.client
import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from linserve.server.monitoring.shared_counters import PAGE
from linserve.store import Store
from tests.jobs.support import child
from tests.support.handmade import make_model, numeric_inputs
from tests.support.minio import Minio, use_s3
from tests.support.server import Server, eventually
from tests.support.traffic import ONE_ROW, SOAK, Traffic, constant, damage, predicted, save_versions

pytestmark = pytest.mark.slow

MIB = 1 << 20


@pytest.fixture
def folder(tmp_path):
    save_versions(Store(tmp_path / "store"), 3)
    return tmp_path / "store"


def line(slope, **options):
    rows = range(1, 31)
    return {"name": "line", "promote": "always", "X": [[x] for x in rows], "y": [slope * x for x in rows]} | options


def promote(server, version):
    return server.put("/models/houses/aliases/live", json={"version": version})


def serves(server, value, reference="houses"):
    return all(predicted(server, reference) == value for _ in range(6))


def until_both_workers_serve(server):
    """Each worker begins its request ids with a prefix of its own."""

    def ask(_):
        reply = server.post("/predict", json=ONE_ROW)
        assert reply.ok
        workers.add(reply.headers["X-Request-ID"].partition("-")[0])

    workers = set()
    with ThreadPoolExecutor(8) as pool:
        eventually(lambda: list(pool.map(ask, range(16))) and len(workers) == 2)


def seconds_until(check):
    started = time.monotonic()
    eventually(check)
    return round(time.monotonic() - started, 2)


def test_every_reply_belongs_to_the_version_it_names_through_100_promotions(folder):
    with Server(folder, workers=2) as server, Traffic(server) as traffic:
        for turn in range(100):
            assert promote(server, turn % 3 + 1).ok
            assert predicted(server) == turn % 3 + 1
            time.sleep(0.2 * SOAK)
        traffic.__exit__()
        assert server.metric("linserve_predictions_total") == len(traffic.replies) + 100
    assert not traffic.failures
    assert {(reply["version"], *reply["predictions"]) for reply in traffic.replies} == {(1, 1), (2, 2), (3, 3)}
    print(f"\n100 promotions: {traffic.latency()}")


def test_a_killed_worker_is_replaced_and_its_counts_survive(folder):
    kills, waits = 20 if SOAK else 3, []
    with Server(folder, workers=2) as server:
        with Traffic(server) as traffic:
            for _ in range(kills):
                answered = len(traffic.replies)
                eventually(lambda answered=answered: len(traffic.replies) > answered + 200)
                victim = server.workers()[0]
                victim.kill()
                waits.append(seconds_until(lambda victim=victim: len(set(server.workers()) - {victim}) == 2))
        # Only a connection to the killed worker fails, and its request may have been counted first.
        assert all(isinstance(failure, Exception) for failure in traffic.failures)
        assert len(traffic.failures) <= 4 * kills
        assert 0 <= server.metric("linserve_predictions_total") - len(traffic.replies) <= len(traffic.failures)
        assert next(server.tmp.glob("*/counters")).stat().st_size <= 3 * PAGE
    print(f"\n{kills} kills: {len(traffic.failures)} failed, replaced within {max(waits)} s; {traffic.latency()}")


def test_on_a_full_disk_writes_fail_clearly_and_predictions_go_on(folder):
    """A file size limit of nothing fails every write, to the store, the run folder and the log alike."""

    def limit_files(size):
        for process in server.family():
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with Server(folder, workers=2) as server, Traffic(server) as traffic:
        eventually(lambda: len(server.workers()) == 2 and traffic.replies)
        child(server, "trainer")  # One that started later could inherit the limit for good.
        limit_files(0)
        for refused in (promote(server, 1), server.post("/train", json=line(2))):
            assert refused.status_code == 503, refused.text
        assert serves(server, 3)
        assert serves(server, 2, "houses@2")
        assert server.get("/readyz").ok
        assert server.get("/metrics").ok
        limit_files(resource.RLIM_INFINITY)
        assert promote(server, 1).ok
        assert server.post("/train", json=line(2)).status_code == 201
        assert serves(server, 1)
    assert not traffic.failures


def test_a_damaged_version_is_reported_while_the_last_one_serves(folder):
    with Server(folder, workers=2) as server, Traffic(server) as traffic:
        until_both_workers_serve(server)
        paused = server.workers()
        for worker in paused:
            worker.suspend()
        Store(folder).save(constant(4), promote="always")
        mend = damage(folder, "houses", 4)
        for worker in paused:
            worker.resume()
        eventually(lambda: len(server.events("model_load_failed")) == 2)
        assert server.metric("linserve_model_load_failures_total", model="houses") >= 2
        assert server.metric("linserve_model_version", model="houses") == 3
        assert serves(server, 3)
        assert predicted(server, "houses@4") == "status 503"
        mend()
        print(f"\nmended version served after {seconds_until(lambda: serves(server, 4))} s")
    assert not traffic.failures


def through_an_outage(store, lose, restore):
    with Server(store, workers=2, required_models="houses") as server, Traffic(server, pause=0.002) as traffic:
        until_both_workers_serve(server)
        lose()
        eventually(lambda: len(server.events("store_lost")) == 2)
        eventually(lambda: server.metric("linserve_store_sync_age_seconds") > (20 if SOAK else 1))
        assert server.get("/readyz").ok
        assert serves(server, 3)
        assert predicted(server, "houses@1") == "status 503"
        assert promote(server, 1).json()["code"] == "store_unavailable"
        restore()
        back = seconds_until(lambda: len(server.events("store_back")) == 2)
        assert promote(server, 1).ok
        assert serves(server, 1)
    assert not traffic.failures
    print(f"\noutage: in step again after {back} s; {traffic.latency()}")


def test_a_folder_store_gone_and_back(folder):
    away = folder.with_name("away")
    through_an_outage(folder, lambda: folder.rename(away), lambda: away.rename(folder))


def as_one_service(store):
    with Server(store) as first, Server(store) as second:
        job = first.post("/train", json=line(3), headers={"Prefer": "respond-async"}).headers["Location"]
        eventually(lambda: second.get(job).json().get("status") == "succeeded")
        eventually(lambda: predicted(second, "line") == pytest.approx(6))
        lags = []
        for turn in range(30 if SOAK else 4):
            writer, reader = (first, second) if turn % 2 else (second, first)
            version = turn % 3 + 1
            assert promote(writer, version).ok
            lags.append(seconds_until(lambda reader=reader, version=version: predicted(reader) == version))
        assert second.delete("/models/line?force=true").ok
        eventually(lambda: predicted(first, "line") == "status 404")
    print(f"\nthe other server followed {len(lags)} promotions within {max(lags)} s")


def test_two_servers_on_one_folder(folder):
    as_one_service(folder)


@pytest.mark.external
def test_two_servers_and_an_outage_on_s3(tmp_path, monkeypatch):
    with Minio(tmp_path) as minio:
        use_s3(monkeypatch, minio.port)
        store = minio.location("models")
        save_versions(Store(store), 3)
        through_an_outage(store, minio.stop, minio.start)
        Store(store).promote("houses", 3)
        as_one_service(store)


def test_probes_and_single_rows_answer_through_a_crowd(folder):
    Store(folder).save(make_model(numeric_inputs(10), name="wide"))
    rows = np.random.default_rng(0).normal(size=(149_000, 10)).tolist()
    batch = json.dumps({"model": "wide", "instances": rows}).encode()
    assert 29 * MIB < len(batch) < 32 * MIB
    endless = line(2, solver="gradient", epochs=10**9)
    openings = [b"", b"POST /predict HT", b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{"]
    openings.append(openings[-1].replace(b"/predict", b"/train"))

    with Server(folder, max_queued_jobs=2, upload_timeout=600) as server, ExitStack() as stack:
        replies = [server.post("/train", json=endless, headers={"Prefer": "respond-async"}) for _ in range(5)]
        assert replies[-1].status_code == 429
        for number in range(200):
            stack.enter_context(server.connect()).sendall(openings[number % 4])
        with (
            Traffic(server, 1, pause=0.005) as single,
            Traffic(server, 1, "/readyz", None, pause=0.005) as probes,
        ):
            for _ in range(10 if SOAK else 1):
                assert server.post("/predict", data=batch, timeout=120).content.count(b",") == len(rows) + 1
                assert server.get("/metrics").ok
                assert server.get("/models").ok
        for reply in replies:
            if reply.ok:
                server.delete(reply.headers["Location"])
    assert single.replies
    assert probes.replies
    assert not single.failures + probes.failures
    print(f"\ncrowd: one row {single.latency()}; probes {probes.latency()}")


def test_memory_stays_flat_over_predictions_and_retrains(tmp_path):
    rounds, each = (200, 5000) if SOAK else (40, 250)
    body = json.dumps({"instances": [[2.0]]}).encode()
    request = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body)

    def predict_many():
        with server.connect() as connection, connection.makefile("rb") as replies:
            for _ in range(each // 50):
                connection.sendall(request * 50)
                for _ in range(50):
                    assert replies.readline().startswith(b"HTTP/1.1 200")
                    replies.read(int(http.client.parse_headers(replies)["content-length"]))

    with Server(tmp_path) as server:
        sizes = []
        for slope in range(1, rounds + 1):
            assert server.post("/train", json=line(slope)).status_code == 201
            predict_many()
            assert server.get("/metrics").ok
            (worker,) = server.workers()
            sizes.append((worker.memory_info().rss / MIB, server.metric("process_resident_memory_bytes") / MIB))
    early, late = sizes[rounds // 4], sizes[-1]
    print(f"\nMiB (worker, all) after {rounds // 4} retrains: {np.round(early)}; after {rounds}: {np.round(late)}")
    assert late[0] < early[0] + 5
    assert late[1] < early[1] + 25


def test_a_thousand_models(tmp_path):
    count = 1000 if SOAK else 100
    for number in range(count):
        Store(tmp_path).save(constant(number, f"model{number}"))
    with Server(tmp_path) as server:
        assert predicted(server, f"model{count - 1}") == count - 1
        name = "linserve_model_created_timestamp_seconds"
        loading = seconds_until(lambda: len(server.samples(name)) == count)
        (worker,) = server.workers()
        spent = sum(worker.cpu_times()[:2])
        time.sleep(quiet := 10 if SOAK else 0.5)
        idle = (sum(worker.cpu_times()[:2]) - spent) / quiet
        Store(tmp_path).save(constant(-1, "model7"), promote="always")
        followed = seconds_until(lambda: predicted(server, "model7") == -1)
        assert [predicted(server, f"model{number}") for number in range(8, count)] == list(range(8, count))
        scrape = server.get("/metrics")
        print(
            f"\n{count} models: loaded in {loading} s, {idle:.1%} CPU when idle, a change seen in {followed} s, "
            f"{worker.memory_info().rss / MIB:.0f} MiB, a scrape in {scrape.elapsed.total_seconds():.2f} s"
        )
