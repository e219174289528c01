"""Replies that S3 gives now and then and MinIO never does, from a scripted stand-in."""

import itertools
import threading
import time

import pytest

from linserve.errors import Unavailable
from linserve.store import Store
from linserve.store.backends import s3
from tests.store.helpers import fill, model, refused
from tests.support.fake_s3 import HANG_UP, error

CONFLICT = error(409, "ConditionalRequestConflict")


@pytest.fixture
def store(fake_s3):
    store = Store("s3://bucket/store")
    fill(store, 3)
    return store


def script(fake_s3, method, part, replies):
    """Answer successive requests of this method for a key that holds `part`. A function makes its own reply."""
    replies = iter(replies)

    def fault(request):
        if request.method == method and part in request.key:
            reply = next(replies, None)
            return reply(request) if callable(reply) else reply
        return None

    fake_s3.fault = fault


@pytest.mark.parametrize("lost", [HANG_UP, error(500, "InternalError")], ids=["hang-up", "500"])
@pytest.mark.parametrize("conflicts", [1, 4])
@pytest.mark.parametrize(("action", "part"), [("rollback", "/log/"), ("save", "/log/"), ("save", "/versions/")])
def test_a_write_that_lands_while_its_resend_conflicts_counts_once(fake_s3, store, action, part, conflicts, lost):
    in_flight, heads = [], itertools.count(1)

    def fault(request):
        if part in request.key and request.method == "PUT" and len(in_flight) <= conflicts:
            in_flight.append(request)
            return lost if len(in_flight) == 1 else CONFLICT
        if request.method == "HEAD" and len(in_flight) > conflicts and next(heads) == 1:
            fake_s3.carry_out(in_flight[0])
            return error(404, "NoSuchKey")
        return None

    fake_s3.fault = fault
    card = store.rollback("houses") if action == "rollback" else store.save(model())
    live, versions = (2, (1, 2, 3)) if action == "rollback" else (4, (1, 2, 3, 4))
    assert (card.version, store.load("houses").card.version, store.state("houses").versions) == (live, live, versions)
    assert store.state("houses").sequence == 4


def test_a_conflict_with_a_rival_that_fails_is_no_lost_race(fake_s3, store):
    script(fake_s3, "PUT", "key", [CONFLICT, error(412, "PreconditionFailed")])
    assert store.backend.create("key", b"mine")
    assert store.backend.get("key") == b"mine"


def test_a_conflict_with_a_rival_that_lands_is_a_lost_race(fake_s3, store):
    script(fake_s3, "PUT", "key", [CONFLICT, lambda _: fake_s3.objects.update({"store/key": b"theirs"})])
    assert not store.backend.create("key", b"mine")


def test_an_outcome_that_stays_unknown_is_a_failure_that_removes_nothing(fake_s3, store, monkeypatch):
    monkeypatch.setattr("linserve.s3.client.RETRY_SECONDS", 0.1)
    script(fake_s3, "PUT", "/log/", itertools.repeat(CONFLICT))
    with refused(Unavailable, "store_unavailable", "ConditionalRequestConflict"):
        store.save(model())
    fake_s3.carry_out(next(request for request in reversed(fake_s3.requests) if request.method == "PUT"))
    assert store.load("houses").card.version == 4


@pytest.mark.slow
def test_a_save_outlasts_two_seconds_of_throttling(fake_s3, store):
    end = time.monotonic() + 2
    fake_s3.fault = lambda _: error(503, "SlowDown") if time.monotonic() < end else None
    assert store.save(model()).version == 4


@pytest.mark.parametrize("method", ["LIST", "GET", "PUT", "DELETE"])
def test_every_kind_of_request_is_retried(fake_s3, store, method):
    failures = [error(503, "SlowDown"), HANG_UP, error(429, "TooManyRequests"), error(400, "RequestTimeout")]
    script(fake_s3, method, "", [*failures, error(502, "BadGateway")])
    assert store.prune("houses", 1) == [1]
    assert len(store.backend.list("models/houses/versions")) == 2


def test_a_reply_that_is_cut_short_is_retried(fake_s3, store):
    def cut(request):
        whole = fake_s3.carry_out(request)
        return whole._replace(body=whole.body[:9], headers=[*whole.headers, ("Content-Length", len(whole.body))])

    script(fake_s3, "GET", "/log/", [cut] * 5)
    assert store.state("houses").live == 3


@pytest.mark.slow
@pytest.mark.parametrize("method", ["LIST", "GET", "PUT"])
def test_a_request_that_stalls_for_longer_than_retries_last_is_retried(fake_s3, store, monkeypatch, method):
    monkeypatch.setattr(s3, "REQUEST_SECONDS", 1)
    monkeypatch.setattr("linserve.s3.client.RETRY_SECONDS", 0.9)
    done = threading.Event()
    script(fake_s3, method, "", [lambda _: done.wait(30) and HANG_UP])
    try:
        assert store.rollback("houses").version == 2
    finally:
        done.set()


@pytest.mark.parametrize("refusal", [error(403, "AccessDenied"), error(400, "InvalidArgument")], ids=["403", "400"])
def test_a_refusal_is_not_retried(fake_s3, store, refusal):
    fake_s3.fault = lambda _: refusal
    for call in (store.names, lambda: store.backend.get("key"), lambda: store.backend.create("key", b"")):
        fake_s3.requests.clear()
        with refused(Unavailable, "store_unavailable", "As scripted"):
            call()
        assert len(fake_s3.requests) == 1


def test_pruning_needs_no_bulk_delete_and_minds_no_404(fake_s3, store):
    assert store.prune("houses", 1) == [1]
    assert store.backend.list("models/houses/versions") == ["0000000002.linserve", "0000000003.linserve"]
    script(fake_s3, "DELETE", "", [error(404, "NoSuchKey")])
    store.backend.delete("absent")
