"""Writers that meet, and readers that follow them."""

import gc
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from linserve.errors import Conflict, NotFound
from linserve.store import Store, watch, writer
from tests.store.helpers import before_next_log_entry, count_reads, fill, model, note, refused


def test_concurrent_saves_each_get_a_number_and_the_last_is_live(store, monkeypatch):
    monkeypatch.setattr(writer, "CLAIM_SECONDS", 30)
    with ThreadPoolExecutor(6) as pool:
        cards = list(pool.map(lambda seed: Store(store.location).save(model(seed)), range(12)))
    assert sorted(card.version for card in cards) == list(range(1, 13))
    assert store.state("houses").live == 12
    for seed, card in enumerate(cards):
        stored = store.load(f"houses@{card.version}")
        np.testing.assert_array_equal(stored.parameters.weights, model(seed).parameters.weights)


def test_a_promotion_that_loses_to_a_delete_is_refused(store, monkeypatch):
    fill(store, 2)
    before_next_log_entry(store, monkeypatch, lambda: Store(store.location).delete("houses@1"))
    with refused(NotFound, "unknown_version"):
        store.promote("houses", 1)
    assert store.load("houses").card.version == 2


def test_a_delete_that_loses_to_a_promotion_is_refused(store, monkeypatch):
    fill(store, 2)
    before_next_log_entry(store, monkeypatch, lambda: Store(store.location).promote("houses", 1))
    with refused(Conflict, "version_in_use"):
        store.delete("houses@1")
    assert store.load("houses").card.version == 1


def test_a_save_that_loses_to_a_rollback_is_judged_again(store, monkeypatch):
    fill(store, 2)
    before_next_log_entry(store, monkeypatch, lambda: Store(store.location).rollback("houses"))
    card = store.save(model())
    assert "rolled back" in note(card, "held_back")
    assert store.card("houses@3") == card


def test_a_prune_leaves_a_save_in_progress_alone(store, monkeypatch):
    fill(store, 1)
    before_next_log_entry(store, monkeypatch, lambda: Store(store.location).prune("houses", 1))
    assert store.save(model()).version == store.load("houses").card.version == 2


def test_a_slow_writer_cannot_bring_back_a_number_that_was_passed_over(store, monkeypatch):
    def overtake():
        other = Store(store.location)
        assert other.save(model()).version == 3
        other.delete("houses", force=True)

    monkeypatch.setattr(writer, "CLAIM_SECONDS", 0)
    fill(store, 1)
    before_next_log_entry(store, monkeypatch, overtake)
    assert store.save(model()).version == 4
    assert store.backend.list("models/houses/versions") == ["0000000004.linserve"]


def test_a_reader_follows_an_alias_whose_version_is_deleted_under_it(store, monkeypatch):
    fill(store, 1)
    get, other = store.backend.get, Store(store.location)

    def replaced_meanwhile(key, *span):
        if key.endswith("1.linserve"):
            other.save(model())
            other.delete("houses@1")
        return get(key, *span)

    monkeypatch.setattr(store.backend, "get", replaced_meanwhile)
    assert store.load("houses").card.version == 2


def lives(store):
    return {name: state.live for name, state in store.states().items()}


def test_the_next_poll_sees_a_change_and_costs_little_whatever_the_count_of_models(store, monkeypatch):
    for number in range(20):
        fill(store, 1, f"m{number}")
    reader = Store(store.location)
    expected = lives(reader)
    counts = count_reads(reader, monkeypatch)
    for _ in range(20):
        assert lives(reader) == expected
    assert counts["requests"] <= 3 * 20 + 1
    store.save(model(), "m3")
    store.save(model(), "fresh")
    store.delete("m4", force=True)
    del expected["m4"]
    assert lives(reader) == expected | {"m3": 2, "fresh": 1}


@pytest.mark.parametrize("changes", range(1, 6))
def test_a_reader_that_missed_notices_catches_up_at_once(store, monkeypatch, changes):
    monkeypatch.setattr(watch, "KEPT_NOTICES", 3)
    for name in "abcde":
        fill(store, 1, name)
    reader = Store(store.location)
    lives(reader)
    for name in "abcde"[:changes]:
        fill(store, 1, name)
    assert list(lives(reader).values()) == [2] * changes + [1] * (5 - changes)
    assert len(store.backend.list("changes")) == 3


def test_a_change_without_a_notice_is_found_within_one_round(store, monkeypatch):
    for name in "abc":
        fill(store, 1, name)
    reader = Store(store.location)
    lives(reader)
    monkeypatch.setattr(watch.Watch, "announce", lambda *_: None)
    for name in "az":
        fill(store, 1, name)
    assert [lives(reader) for _ in range(4)][-1] == {"a": 2, "b": 1, "c": 1, "z": 1}


def test_a_store_made_anew_is_not_mistaken_for_the_old_one(folder):
    fill(folder, 3)
    old = folder.state("houses")
    assert folder.versions("houses")[0].target == "price"
    shutil.rmtree(folder.location)
    Store(folder.location).save(model().with_card(target="rent"))
    new = folder.states()["houses"]
    assert (new.versions, folder.models()[0].target) == ((1,), "rent")
    assert new.origin != old.origin


def test_listing_leaves_little_in_memory_for_each_version(folder):
    fill(folder, 40)
    Store(folder.location).versions("houses")
    tracemalloc.start()
    try:
        assert len(folder.versions("houses")) == 40
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 40 * 1536
    finally:
        tracemalloc.stop()
