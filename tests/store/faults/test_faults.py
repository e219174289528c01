"""Damage, crashes, a full disk and a store that goes away."""

import errno
import os
import shutil
import stat
import time
from pathlib import Path

import pytest

from linserve.errors import NotFound, Unavailable
from linserve.store import Store, Unreadable, writer
from linserve.store.format.version_file import version_key
from tests.store.helpers import before_next_log_entry, cut_version, fill, last_entry, model, note, refused, rewrite

RECOVERIES = {
    "train": (lambda store: store.save(model()), 4),
    "promote": (lambda store: store.promote("houses", 1), 1),
    "rollback": (lambda store: store.rollback("houses"), 2),
}


def damage_version(store):
    cut_version(store, "houses", 3)


def lose_version(store):
    store.backend.delete(version_key("houses", 3))


def damage_log(store):
    rewrite(store, last_entry(store, "houses"), lambda data: data.replace(b'"live":3', b'"live":1'))


@pytest.mark.parametrize("damage", [damage_version, lose_version, damage_log])
@pytest.mark.parametrize("recovery", [*RECOVERIES, "delete"])
def test_damage_is_reported_stays_local_and_can_be_got_past(store, damage, recovery):
    fill(store, 3)
    fill(store, 1, "bread")
    damage(store)
    with refused(Unavailable, "damaged", "houses"):
        store.load("houses")
    assert store.load("bread").card.live
    assert [(line.name, bool(line.error)) for line in store.models()] == [("bread", False), ("houses", True)]
    if recovery == "delete":
        store.delete("houses", force=True)
        assert store.names() == ["bread"]
        assert store.save(model()).version == 4
    else:
        recover, live = RECOVERIES[recovery]
        recover(store)
        assert store.load("houses").card.version == store.states()["houses"].live == live


def test_a_damaged_version_cannot_be_made_live_but_can_be_deleted(store):
    fill(store, 3)
    cut_version(store, "houses", 2)
    for call in (lambda: store.promote("houses", 2), lambda: store.rollback("houses")):
        with refused(Unavailable, "damaged", "houses@2"):
            call()
    assert [bool(line.error) for line in store.versions("houses")] == [False, True, False]
    store.delete("houses@2")
    assert store.rollback("houses").version == 1


def test_a_version_saved_past_damage_says_so(store):
    fill(store, 3)
    damage_version(store)
    assert "Version 3 is damaged" in note(store.save(model()), "store_damaged")
    rewrite(store, last_entry(store, "houses"), lambda _: b"")
    store.promote("houses", 4)
    rewrite(store, last_entry(store, "houses"), lambda _: b"")
    rewrite(store, "models/houses/log/0000000003", lambda _: b"")
    assert "log was damaged" in note(store.save(model()), "store_damaged")
    assert store.state("houses").versions[:4] == (1, 2, 3, 4)


def test_a_number_is_not_reused_when_the_entries_that_recorded_it_are_damaged(store):
    fill(store, 1)
    store.save(model(), promote="never")
    store.delete("houses@2")
    for entry in (2, 3):
        rewrite(store, f"models/houses/log/{entry:010}", lambda _: b"")
    assert store.save(model()).version > 2


def test_versions_outlive_the_loss_of_their_whole_log(folder):
    fill(folder, 3)
    fill(folder, 1, "bread")
    shutil.rmtree(Path(folder.location, "models/houses/log"))
    assert Store(folder.location).names() == ["bread"]
    with refused(Unavailable, "store_unavailable", "vanished"):
        folder.load("houses")
    restarted = Store(folder.location)
    restarted.promote("houses", 2)
    assert (restarted.state("houses").versions, restarted.card("houses").version) == ((1, 2, 3), 2)


def test_a_writer_that_dies_between_claiming_and_logging_leaves_nothing_visible(store, monkeypatch):
    def die():
        raise KeyboardInterrupt

    monkeypatch.setattr(writer, "CLAIM_SECONDS", 0)
    fill(store, 1)
    before_next_log_entry(store, monkeypatch, die)
    with pytest.raises(KeyboardInterrupt):
        store.save(model())
    assert store.state("houses").versions == (1,)
    with refused(NotFound, "unknown_version"):
        store.load("houses@2")
    assert store.save(model()).version == 3
    assert store.prune("houses", 5) == []
    assert store.backend.list("models/houses/versions") == ["0000000001.linserve", "0000000003.linserve"]


def test_old_temporary_files_are_cleaned_and_recent_ones_left(folder):
    fill(folder, 1)
    old, recent = (Path(folder.location, ".tmp", name) for name in ("old", "recent"))
    old.touch()
    recent.touch()
    os.utime(old, (time.time() - 3600,) * 2)
    fill(folder, 1)
    assert list(old.parent.iterdir()) == [recent]


def test_a_file_is_synced_before_it_is_linked_and_its_folder_after(folder, monkeypatch):
    fill(folder, 1)
    events, link = [], os.link
    monkeypatch.setattr(
        os, "fsync", lambda fd: events.append("folder" if stat.S_ISDIR(os.fstat(fd).st_mode) else "file")
    )
    monkeypatch.setattr(os, "link", lambda old, new: (link(old, new), events.append(new.parent.name)))
    fill(folder, 1)
    assert events[:6] == ["file", "versions", "folder", "file", "log", "folder"]


def test_a_link_that_worked_but_reported_an_error_counts_once(folder, monkeypatch):
    def link_with_lost_reply(old, new, link=os.link):
        link(old, new)
        raise FileExistsError

    monkeypatch.setattr(os, "link", link_with_lost_reply)
    fill(folder, 2)
    assert folder.state("houses").versions == (1, 2)


def test_a_full_disk_refuses_saves_and_can_still_be_pruned(folder, monkeypatch):
    def used():
        return sum(path.stat().st_size for path in Path(folder.location).rglob("*") if path.is_file())

    def sync_within_quota(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and used() > quota:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    fill(folder, 4)
    quota = used()
    monkeypatch.setattr(os, "fsync", sync_within_quota)
    with refused(Unavailable, "store_full", "No space left on device"):
        folder.save(model())
    assert (used(), folder.load("houses").card.version) == (quota, 4)
    assert folder.prune("houses", 1) == [1, 2]
    assert folder.save(model()).version == 5


def test_a_refused_permission_is_named(folder, monkeypatch):
    # Permission bits do not bind root, as whom containers often run tests.
    def guarded(path, mode, real=Path.open):
        if "x" in mode or "houses" in path.parts:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return real(path, mode)

    fill(folder, 1)
    fill(folder, 1, "bread")
    monkeypatch.setattr(Path, "open", guarded)
    with refused(Unavailable, "store_unavailable", "Cannot write to the store .*Permission denied"):
        folder.save(model(), "bread")
    assert isinstance(folder.states()["houses"], Unreadable)
    assert folder.load("bread").card.live


def test_a_file_where_the_folder_should_be_is_an_outage(folder):
    Path(folder.location).touch()
    for call in (folder.names, lambda: folder.save(model())):
        with refused(Unavailable, "store_unavailable", "Not a directory"):
            call()


@pytest.mark.parametrize("bare_mount_point", [False, True])
def test_a_vanished_folder_is_an_outage_until_it_is_back(folder, tmp_path, bare_mount_point):
    fill(Store(folder.location), 2)
    assert folder.names() == ["houses"]
    root = Path(folder.location)
    root.rename(tmp_path / "away")
    if bare_mount_point:
        root.mkdir()
    for call in (folder.names, lambda: folder.load("houses"), lambda: folder.save(model(), "bread")):
        with refused(Unavailable, "store_unavailable", "vanished"):
            call()
    assert not root.exists() or not list(root.iterdir())
    (tmp_path / "away").rename(root)
    assert folder.save(model()).version == folder.states()["houses"].live == 3


def test_a_folder_that_vanishes_during_a_write_is_not_made_anew(folder, tmp_path, monkeypatch):
    def vanish(descriptor):
        monkeypatch.undo()
        root.rename(tmp_path / "away")

    fill(folder, 1)
    root = Path(folder.location)
    monkeypatch.setattr(os, "fsync", vanish)
    with refused(Unavailable, "store_unavailable", "vanished"):
        folder.backend.create("jobs/beat", b"x")
    assert not root.exists()


def test_a_new_folder_that_another_thread_begins_has_not_vanished(folder, monkeypatch):
    def absent_until_just_now(path):
        monkeypatch.undo()
        assert folder.backend.create("theirs", b"x")
        raise FileNotFoundError(path)

    monkeypatch.setattr(os, "scandir", absent_until_just_now)
    assert folder.backend.create("ours", b"x")
    assert folder.backend.get("ours") == folder.backend.get("theirs") == b"x"


def test_a_model_missing_from_a_recreated_store_is_not_taken_for_deleted(folder):
    fill(folder, 1)
    folder.names()
    shutil.rmtree(folder.location)
    fill(Store(folder.location), 1, "bread")
    assert isinstance(folder.states()["houses"], Unreadable)
    assert folder.states()["bread"].live == 1
