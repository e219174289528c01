"""The operations mean the same on a folder and on S3."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from linserve.errors import Invalid
from linserve.store.backends.base import numbered
from tests.store.helpers import refused


def test_an_object_is_created_once_and_read_in_any_range(store):
    backend = store.backend
    assert backend.get("a/b") is None
    assert backend.create("a/b", b"0123456789")
    assert not backend.create("a/b", b"0123456789")
    assert not backend.create("a/b", b"other")
    assert backend.get("a/b") == b"0123456789"
    ranges = [(2, 3), (8, 100), (10, 5), (50, 5), (7, None)]
    assert [backend.get("a/b", *span) for span in ranges] == [b"234", b"89", b"", b"", b"789"]


def test_an_empty_object_is_not_an_absent_one(store):
    store.backend.create("empty", b"")
    assert store.backend.get("empty") == store.backend.get("empty", 0, 100) == b""


def test_a_folder_lists_what_is_directly_in_it(store):
    backend = store.backend
    assert backend.list("a") == []
    for key in ["a/3", "a/1", "a/2/x", "a/2/y", "ab/4"]:
        backend.create(key, b"x")
    assert backend.list("a") == backend.list("a/") == ["1", "2", "3"]
    assert backend.list("a", "1") == ["2", "3"]
    assert backend.list("a", "2") == ["3"]
    for key in ["a/2/x", "a/2/y", "a/3", "a/never"]:
        backend.delete(key)
    assert backend.list("a") == ["1"]


def test_a_race_to_create_has_one_winner(store):
    with ThreadPoolExecutor(12) as pool:
        for key in [f"race/{number}" for number in range(10 if store.backend.is_disk else 200)]:
            wins = list(pool.map(store.backend.create, [key] * 12, [bytes([n]) for n in range(12)]))
            assert sum(wins) == 1
            assert store.backend.get(key) == bytes([wins.index(True)])


def test_creating_in_a_folder_that_others_keep_emptying_works(folder):
    def churn(worker):
        for _ in range(40):
            assert folder.backend.create(f"jobs/{worker}", b"x")
            folder.backend.delete(f"jobs/{worker}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, range(3)))
    assert folder.backend.list("jobs") == []


@pytest.mark.parametrize("key", ["../x", "a/../../x", "/etc/x", "a//b", "a\\b", "", ".", "a/.tmp", "a\0", "a\n", "é"])
def test_a_key_cannot_leave_the_store(store, key):
    backend = store.backend
    for operation in (backend.get, backend.list, backend.delete, lambda key: backend.create(key, b"x")):
        with refused(Invalid, "invalid_name"):
            operation(key)


def test_an_object_can_be_replaced(store):
    store.backend.create("a/b", b"first")
    store.backend.replace("a/b", b"second")
    assert (store.backend.get("a/b"), store.backend.list("a")) == (b"second", ["b"])


@pytest.mark.parametrize("removed", [[], [64], range(1, 200), range(290, 300), range(70, 150)])
def test_the_end_of_a_long_log_is_found_past_entries_that_were_removed(folder, removed):
    log = Path(folder.location, "log")
    log.mkdir(parents=True)
    for number in set(range(1, 301)) - set(removed):
        (log / numbered(number)).touch()
    assert {folder.backend.last_number("log", known) for known in (0, 1, 69, 289, 300, 400)} == {300}


def test_the_end_of_a_long_log_is_found_without_listing_it(folder, monkeypatch):
    log = Path(folder.location, "log")
    log.mkdir(parents=True)
    for number in range(1, 201):
        (log / numbered(number)).touch()
        assert folder.backend.last_number("log", 0) == number
    monkeypatch.delattr(os, "listdir")
    assert folder.backend.last_number("log", 0) == 200
