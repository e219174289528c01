"""Saving, promoting, rolling back and deleting."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linserve.errors import Conflict, Invalid, NotFound
from linserve.store import Reference, Store, parse_reference
from tests.store.helpers import codes, fill, model, note, refused


def test_versions_count_up_and_each_keeps_its_own_numbers(store):
    fill(store, 3)
    other = Store(store.location)
    for ref, version in [("houses", 3), ("houses@live", 3), ("houses@1", 1), (Reference("houses", 2), 2)]:
        loaded = other.load(ref)
        assert (loaded.card.version, loaded.card.live) == (version, version == 3)
        np.testing.assert_array_equal(loaded.parameters.weights, model(version).parameters.weights)


def test_what_is_absent_is_named_with_what_is_there(store):
    fill(store, 2)
    store.promote("houses", 1, "staging")
    with refused(NotFound, "unknown_model", "Did you mean 'houses'"):
        store.load("house")
    with refused(NotFound, "unknown_version", "no version 7. Its newest: 1, 2"):
        store.promote("houses", 7)
    with refused(NotFound, "unknown_alias", "Did you mean 'staging'"):
        store.card("houses@stagin")


def test_a_card_follows_promotion(store):
    fill(store, 1)
    held = store.save(model(), "houses", promote="never")
    assert not held.live
    assert "linserve promote houses@2" in note(held, "held_back")
    assert store.card("houses@2") == held
    assert codes(store.promote("houses", 2, "staging")) == ["held_back"]
    promoted = store.promote("houses", 2)
    assert (promoted.live, promoted.notes) == (True, [])
    assert store.card("houses") == promoted
    assert not store.card("houses@1").live
    store.rollback("houses")
    assert (store.card("houses@2").live, store.card("houses@2").notes) == (False, [])


def test_never_holds_back_even_a_first_version(store):
    assert not store.save(model(), "houses", promote="never").live
    with refused(NotFound, "no_live_version", "linserve promote houses@1"):
        store.load("houses")
    assert [(line.version, line.live) for line in store.models()] == [(1, False)]
    assert store.save(model(), "houses").live


def test_rollback_walks_back_through_what_was_live(store):
    fill(store, 2)
    store.save(model(), "houses", promote="never")
    store.save(model(), "houses")
    store.promote("houses", 1)
    store.promote("houses", 1)
    assert [store.rollback("houses").version for _ in range(3)] == [4, 2, 1]
    with refused(Conflict, "no_earlier_version"):
        store.rollback("houses")


def test_rollback_passes_over_deleted_versions(store):
    fill(store, 3)
    store.promote("houses", 2)
    store.delete("houses@3")
    assert store.rollback("houses").version == 1


def test_a_retried_rollback_does_not_go_back_twice(store):
    fill(store, 3)
    assert store.rollback("houses", from_version=3).version == 2
    with refused(Conflict, "version_mismatch", "is 2, not 3"):
        store.rollback("houses", from_version=3)


@pytest.mark.parametrize(
    "promote",
    [lambda s: s.promote("houses", 3), lambda s: s.promote("houses", 1), lambda s: s.save(model(), promote="always")],
)
def test_a_rollback_stays_until_someone_promotes(store, promote):
    fill(store, 2)
    store.rollback("houses")
    assert "rolled back to version 1" in note(store.save(model()), "held_back")
    store.promote("houses", 3, "staging")
    assert not store.save(model()).live
    promote(store)
    assert store.save(model()).live


def test_a_version_with_an_alias_cannot_be_deleted(store):
    fill(store, 2)
    store.promote("houses", 1, "staging")
    for ref in ["houses@1", "houses@2", "houses@live"]:
        with refused(Conflict, "version_in_use"):
            store.delete(ref, force=True)
    assert store.delete("houses@staging") == []
    assert store.delete("houses@1") == [1]
    assert store.state("houses").aliases == {"live": 2}


def test_numbers_are_never_given_out_again(store):
    fill(store, 2)
    store.rollback("houses")
    store.delete("houses@2")
    assert Store(store.location).save(model()).version == 3
    with refused(Conflict, "force_required"):
        store.delete("houses")
    assert store.delete("houses", force=True) == [1, 3]
    assert store.names() == store.backend.list("models/houses/versions") == []
    with refused(NotFound, "unknown_model", "Train it"):
        store.load("house")
    again = Store(store.location).save(model())
    assert (again.version, again.live) == (4, True)


def test_prune_keeps_the_newest_and_the_aliased(store):
    fill(store, 6)
    store.promote("houses", 1)
    store.promote("houses", 3, "staging")
    assert store.prune("houses", 100) == []
    assert store.prune("houses", 2) == [2, 4]
    assert [line.version for line in store.versions("houses")] == [1, 3, 5, 6]
    assert len(store.backend.list("models/houses/versions")) == 4


def test_prune_keeps_the_version_that_a_rollback_returns_to(store):
    fill(store, 3)
    for _ in range(2):
        store.save(model(), promote="never")
    assert store.prune("houses", 1) == [1, 4]
    assert store.rollback("houses").version == 2


def test_lists_say_what_is_live(store):
    fill(store, 2)
    fill(store, 1, "bread")
    store.promote("houses", 1, "staging")
    models = [(line.name, line.version, line.versions, line.aliases) for line in store.models()]
    assert models == [("bread", 1, 1, {"live": 1}), ("houses", 2, 2, {"live": 2, "staging": 1})]
    versions = [(line.version, line.live, line.aliases, line.target, line.rows) for line in store.versions("houses")]
    assert versions == [(1, False, {"staging": 1}, "price", 200), (2, True, {"live": 2}, "price", 200)]


def test_a_loaded_model_saves_as_new(store):
    fill(store, 1)
    assert not store.save(model().with_card(options={"name": "houses", "promote": "never"})).live
    copy = store.save(store.load("houses@2", training_data=False), "copy")
    assert (copy.name, copy.version, copy.live, copy.notes) == ("copy", 1, True, [])
    assert copy.options == {"name": "copy", "promote": "auto"}


def test_reading_creates_nothing(folder):
    assert folder.names() == folder.models() == []
    for call in (folder.load, folder.versions, folder.rollback, folder.delete, lambda name: folder.prune(name, 1)):
        with refused(NotFound, "unknown_model"):
            call("houses")
    assert not Path(folder.location).exists()


def test_a_store_can_be_handed_to_another_process(folder):
    fill(folder, 1)
    assert pickle.loads(pickle.dumps(folder)).names() == ["houses"]


def test_a_store_can_be_copied_as_plain_files(folder, tmp_path):
    fill(folder, 2)
    shutil.copytree(Path(folder.location, "models"), tmp_path / "copy" / "models")
    assert Store(tmp_path / "copy").models() == folder.models()


@pytest.mark.parametrize("name", ["", "..", "../x", "a/b", "Houses", "-a", "a b", "a\n", "a" * 65, "é", 3])
def test_a_bad_name_or_alias_changes_nothing(folder, name):
    for call in (
        lambda: folder.save(model(), name),
        lambda: folder.state(name),
        lambda: folder.promote(name, 1),
        lambda: folder.promote("houses", 1, name),
        lambda: folder.prune(name, 1),
    ):
        with refused(Invalid, "invalid_name"):
            call()
    assert not Path(folder.location).exists()


def test_bad_arguments_are_refused(folder):
    fill(folder, 2)
    with refused(Invalid, "invalid_name", "not a number"):
        folder.promote("houses", 1, "2")
    for value in (True, 1.0, "1", -1):
        with refused(Invalid, "invalid_option"):
            folder.promote("houses", value)
    with refused(Invalid, "invalid_option", "1 or more"):
        folder.prune("houses", 0)
    with refused(Invalid, "invalid_option", "Did you mean 'always'"):
        folder.save(model(), promote="alway")


@pytest.mark.parametrize("location", ["", "gs://bucket/x", "s3://", "s3://bucket/../x", "s3://bucket//x"])
def test_a_location_is_a_folder_or_s3(location):
    with refused(Invalid, "invalid_store"):
        Store(location)


@settings(derandomize=True, deadline=None)
@given(st.text("a1_-@./\n٣A", max_size=8))
def test_a_reference_is_refused_or_reads_back_the_same(text):
    try:
        reference = parse_reference(text)
    except Invalid:
        return
    assert parse_reference(str(reference)) == reference
    assert not set(text) & set("./\n٣A")
    assert reference.alias is None or not reference.alias.isdigit()
