"""How the workers of one server share their polls of the store, and what a new worker inherits."""

import resource
import shutil
import time

import pytest

from linserve.errors import Unavailable
from linserve.server.context import Service
from linserve.server.settings import Settings
from linserve.store import Store
from linserve.store.watch import Watch
from tests.support.server import Server, eventually
from tests.support.traffic import constant, predicted, save_versions

BUCKET = "s3://bucket/store"


@pytest.fixture
def make(tmp_path):
    """Workers of one server, with no background thread."""
    made = []

    def make(store, **settings):
        made.append(Service(Settings(store=str(store), **settings), tmp_path))
        made[-1].models.sync_if_due()
        return made[-1]

    yield make
    for worker in made:
        worker.close()


@pytest.fixture
def run(monkeypatch):
    """Let `seconds` pass on a simulated clock, during which each worker's background thread runs."""
    now = [time.monotonic()]
    for module in ("poller", "resolver"):
        monkeypatch.setattr(f"linserve.server.models.{module}.monotonic", lambda: now[0])

    def run(seconds, *workers):
        for _ in range(round(seconds * 10)):
            now[0] += 0.1001
            for worker in workers:
                worker.models.sync_if_due()

    return run


def value(worker, reference="houses", may_block=False):
    return worker.models.loaded(reference, may_block).model.predict([[1]])[0]


def remove(fake_s3, prefix):
    fake_s3.objects = {key: data for key, data in fake_s3.objects.items() if not key.startswith(prefix)}


@pytest.mark.parametrize("models", [0, 1, 12])
@pytest.mark.parametrize("restored", [False, True])
def test_an_idle_server_makes_under_one_request_a_second_and_follows_in_two(fake_s3, make, run, models, restored):
    for number in range(models):
        Store(BUCKET).save(constant(1, f"m{number}"))
    if restored:
        remove(fake_s3, "store/changes/")
    workers = [make(BUCKET) for _ in range(3)]
    fake_s3.requests.clear()
    run(30, *workers)
    assert 15 < len(fake_s3.requests) < 27

    Store(BUCKET).save(constant(2, "m0"), promote="always")
    fake_s3.requests.clear()
    run(1.7, *workers)
    assert [value(worker, "m0") for worker in workers] == [2] * 3
    assert len(fake_s3.requests) < 16


def test_the_interval_is_a_setting(fake_s3, make, run):
    worker = make(BUCKET, poll_interval=10)
    fake_s3.requests.clear()
    run(25, worker)
    assert len(fake_s3.requests) == 2


def test_a_model_stored_just_after_a_routine_poll_is_served_at_once(tmp_path, make, monkeypatch):
    monkeypatch.setattr("linserve.server.models.resolver.POLL_AGAIN", 60)
    worker = make(tmp_path / "store")
    save_versions(Store(tmp_path / "store"), 1)
    assert value(worker, may_block=True) == 1


def test_a_change_without_a_notice_arrives_by_the_sweep_or_when_it_is_repeated(fake_s3, make, run):
    store = Store(BUCKET)
    save_versions(store, 2)
    workers = [make(BUCKET), make(BUCKET)]

    def promote_silently(version):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Watch, "announce", lambda *_: None)
            store.promote("houses", version)

    promote_silently(1)
    store.promote("houses", 1)
    run(1.7, *workers)
    assert [value(worker) for worker in workers] == [1, 1]
    promote_silently(2)
    run(13, *workers)
    assert [value(worker) for worker in workers] == [2, 2]
    promote_silently(1)
    workers[0].changes.announce("houses")
    assert [value(worker, may_block=True) for worker in workers] == [1, 1]


def assert_reports_the_loss(worker):
    for call in (lambda: value(worker, may_block=True), lambda: value(worker, None), worker.store.models):
        with pytest.raises(Unavailable, match="vanished"):
            call()
    with pytest.raises(Unavailable, match="vanished"):
        worker.store.card("houses")
    assert "store is lost" in worker.why_unready()


@pytest.mark.parametrize("removed", [["."], ["models"], ["models", "changes", "reserve"]])
def test_a_new_worker_knows_that_a_folder_was_emptied(tmp_path, make, run, removed):
    folder = tmp_path / "store"
    save_versions(Store(folder), 1)
    backup = shutil.copytree(folder / "models", tmp_path / "backup")
    synced = make(folder).models.snapshot().synced
    for name in removed:
        (folder / name).unlink() if name == "reserve" else shutil.rmtree(folder / name)
    run(1)
    replacement = make(folder)
    run(2, replacement)
    assert_reports_the_loss(replacement)
    assert replacement.models.snapshot().synced == synced
    shutil.copytree(backup, folder / "models")
    run(1, replacement)
    assert (value(replacement), replacement.ready()) == (1, True)


@pytest.mark.parametrize("restored", [False, True])
def test_a_new_worker_knows_that_a_bucket_was_emptied(fake_s3, make, run, restored):
    save_versions(Store(BUCKET), 1)
    if restored:
        remove(fake_s3, "store/changes/")
    make(BUCKET)
    remove(fake_s3, "")
    replacement = make(BUCKET)
    run(7, replacement)
    for _ in range(4):
        assert_reports_the_loss(replacement)
        run(1.5, replacement)


def test_a_new_worker_knows_that_one_model_vanished(tmp_path, make, run):
    folder = tmp_path / "store"
    for name in ("flats", "houses"):
        save_versions(Store(folder), 1, name)
    make(folder)
    shutil.rmtree(folder / "models/houses")
    replacement = make(folder)
    run(2, replacement)
    with pytest.raises(Unavailable, match="vanished"):
        value(replacement, may_block=True)
    assert list(replacement.models.snapshot().unreadable) == ["houses"]
    assert (value(replacement, "flats"), replacement.ready()) == (1, True)


@pytest.mark.parametrize("room", [0, 40])
def test_workers_that_cannot_share_a_poll_each_make_their_own(fake_s3, make, run, room):
    save_versions(Store(BUCKET), 2)
    workers = [make(BUCKET), make(BUCKET)]
    Store(BUCKET).rollback("houses")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("linserve.server.logs.event", lambda *_, **__: None)
            run(1.7, *workers)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [value(worker) for worker in workers] == [1, 1]
    fake_s3.requests.clear()
    run(6, *workers)
    assert len(fake_s3.requests) <= 6


@pytest.mark.slow
def test_killed_workers_of_an_emptied_store_are_replaced_by_ones_that_report_it(tmp_path):
    save_versions(Store(tmp_path / "store"), 1)
    with Server(tmp_path / "store", workers=2) as server:
        victims = eventually(lambda: len(server.workers()) == 2 and server.workers())
        shutil.rmtree(tmp_path / "store")
        (tmp_path / "store").mkdir()
        for victim in victims:
            victim.kill()
        eventually(lambda: len(set(server.workers()) - set(victims)) == 2)
        eventually(lambda: server.metric("linserve_store_sync_age_seconds") > 1.5)
        for _ in range(4):
            assert predicted(server) == "status 503"
            assert server.get("/readyz").status_code == server.get("/models").status_code == 503
