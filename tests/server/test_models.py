"""One worker's loaded models, over a real folder store that another process changes."""

import gc
import shutil
import weakref
from types import SimpleNamespace

import pytest

from linserve.errors import Malformed, NotFound, Unavailable
from linserve.server.context import Service
from linserve.server.models import cache
from linserve.server.monitoring.metrics import LOAD_FAILURES
from linserve.server.settings import Settings
from linserve.store import Store
from tests.support.traffic import constant, damage, save_versions


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "store"


def sync(service):
    service.models.refresh(service.models.poller.poll())


@pytest.fixture
def make(tmp_path, folder):
    """Services with no background thread: a test calls `sync` where one would."""
    made = []

    def make(**settings):
        made.append(Service(Settings(store=str(folder), **settings), tmp_path))
        sync(made[-1])
        return made[-1]

    yield make
    for service in made:
        service.close()


def value(service, reference="houses", may_block=True):
    return service.models.loaded(reference, may_block).model.predict([[1]])[0]


def count_calls(monkeypatch, owner, name):
    calls, real = SimpleNamespace(count=0), getattr(owner, name)

    def counted(*args, **kwargs):
        calls.count += 1
        return real(*args, **kwargs)

    monkeypatch.setattr(owner, name, counted)
    return calls


def test_an_event_loop_is_never_made_to_wait_for_the_store(make, folder):
    save_versions(Store(folder), 2)
    service = make()
    assert value(service, may_block=False) == 2
    with pytest.raises(cache.WouldBlock):
        value(service, "houses@1", may_block=False)
    Store(folder).promote("houses", 1)
    service.changes.announce("houses")
    with pytest.raises(cache.WouldBlock):
        value(service, may_block=False)
    assert value(service) == value(service, may_block=False) == 1


def test_the_default_is_the_setting_or_else_the_only_model(make, folder):
    service = make()
    with pytest.raises(NotFound, match="no models yet"):
        value(service, None)
    save_versions(Store(folder), 2)
    service.changes.announce("houses")
    assert value(service, None) == 2
    Store(folder).save(constant(7, "flats"))
    service.changes.announce("flats")
    with pytest.raises(Malformed, match="'flats', 'houses'"):
        value(service, None)
    assert value(make(default_model="houses@1"), None) == 1


def test_a_name_stored_anew_is_never_served_stale(make, folder):
    save_versions(Store(folder), 1)
    service = make()
    assert value(service, "houses@1") == 1
    shutil.rmtree(folder)
    Store(folder).save(constant(8))
    sync(service)
    assert value(service) == value(service, "houses@1") == 8

    Store(folder).delete("houses", force=True)
    damage(folder, "houses", Store(folder).save(constant(9)).version)
    sync(service)
    with pytest.raises(Unavailable):
        value(service)


def test_unknown_names_do_not_each_reach_the_store(make, folder, monkeypatch):
    save_versions(Store(folder), 1)
    service = make()
    monkeypatch.setattr("linserve.server.models.resolver.POLL_AGAIN", 60)
    listings = count_calls(monkeypatch, service.store.backend, "list")
    for number in range(2, 100):
        for reference in (f"nobody{number}", f"houses@{number}", f"houses@alias{number}"):
            with pytest.raises(NotFound):
                value(service, reference)
    assert listings.count == 0


def test_pinned_versions_share_a_bounded_cache_that_spares_the_live_one(make, folder, monkeypatch):
    monkeypatch.setattr(cache, "SPARE_VERSIONS", 2)
    save_versions(Store(folder), 6)
    service = make()
    assert [value(service, f"houses@{version}") for version in range(1, 6)] == [1, 2, 3, 4, 5]
    sync(service)
    assert [value(service, reference, may_block=False) for reference in ("houses", "houses@4", "houses@5")] == [6, 4, 5]
    with pytest.raises(cache.WouldBlock):
        value(service, "houses@3", may_block=False)


def test_retired_versions_are_freed_however_many_promotions_there_are(make, folder, monkeypatch):
    monkeypatch.setattr(cache, "SPARE_VERSIONS", 2)
    service, served = make(), weakref.WeakSet()
    for version in range(1, 21):
        Store(folder).save(constant(version), promote="always")
        service.changes.announce("houses")
        assert value(service) == version
        served.add(service.models.find("houses"))
    sync(service)
    gc.collect()
    assert sorted(model.card.version for model in served) == [18, 19, 20]


def test_a_damaged_version_leaves_the_last_one_serving_until_it_is_mended(make, folder, monkeypatch):
    save_versions(Store(folder), 1)
    service = make(required_models=("houses",))
    Store(folder).save(constant(2), promote="always")
    mend = damage(folder, "houses", 2)
    loads = count_calls(monkeypatch, service.store, "load")
    sync(service)
    assert value(service, may_block=False) == 1
    assert service.ready()
    with pytest.raises(Unavailable):
        value(service, "houses@2")
    assert loads.count == service.metrics.counters.series((LOAD_FAILURES, "houses"), 1)[0] == 1

    mend()
    monkeypatch.setattr(cache, "RETRY", 0)
    sync(service)
    assert value(service, may_block=False) == 2


def test_a_damaged_log_leaves_the_model_serving(make, folder):
    save_versions(Store(folder), 1)
    service = make()
    Store(folder).save(constant(2), promote="always")
    max((folder / "models/houses/log").iterdir()).write_bytes(b"garbage")
    sync(service)
    assert value(service) == 1
    assert service.metrics.counters.series((LOAD_FAILURES, "houses"), 1)[0] == 1


def test_readiness_waits_for_the_first_poll_of_the_store_and_outlasts_a_worker(make, folder):
    folder.write_text("not a folder")
    service = make()
    assert "store has not answered" in service.why_unready()
    folder.unlink()
    sync(service)
    assert service.ready()

    folder.write_text("not a folder")
    sync(service)
    replacement = make()
    assert service.models.snapshot().outage
    assert service.ready()
    assert replacement.ready()


def test_readiness_waits_for_required_models_and_outlasts_the_store(make, folder):
    service = make(required_models=("houses", "houses@1"))
    assert "houses@1" in service.why_unready()
    save_versions(Store(folder), 3)
    sync(service)
    assert service.ready()

    folder.rename(folder.with_name("away"))
    sync(service)
    assert service.ready()
    assert (value(service), value(service, "houses@1")) == (3, 1)
    for reference in ("houses@2", "flats"):
        with pytest.raises(Unavailable):
            value(service, reference, may_block=False)

    folder.with_name("away").rename(folder)
    sync(service)
    assert value(service, "houses@2") == 2
