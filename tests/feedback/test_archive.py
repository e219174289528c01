"""The stored files: querying, merging, expiry, erasure and deletion, also when they race with a writer."""

import json
import shutil
from itertools import count

import duckdb
import pytest

import linserve
from linserve.errors import Conflict, NotFound, Unavailable
from linserve.feedback.records import write_batch
from linserve.server.feedback.monitor import LiveErrorMonitor
from linserve.store.format.envelope import seal, unseal
from linserve.store.traffic import DAY, OUTCOMES, RECORDS, REPORTS, now
from tests.feedback.support import archive_of, batch_of, sales, serve, stored_text, trained


def ids_in(traffic):
    return sorted(traffic.records()["id"])


def before_creating(monkeypatch, backend, kind, action):
    """Run `action` once, when the next file of this kind is about to be created."""
    create, pending = backend.create, [action]

    def interrupted(key, data):
        if f"/{kind}/" in key and pending:
            pending.pop()()
        return create(key, data)

    monkeypatch.setattr(backend, "create", interrupted)


def as_release_020_would(folder, **changes):
    """Append a log entry that has no word of recording."""
    last = max((folder / "models/houses/log").iterdir())
    entry = unseal(last.read_bytes(), "") | changes
    entry.pop("recording", None)
    entry["sequence"] += 1
    last.with_name(f"{entry['sequence']:010}").write_bytes(seal(entry))


def test_duckdb_queries_the_records_of_versions_with_different_inputs(tmp_path, traffic, model):
    table, second = sales(4), trained(tmp_path, features=["area"])
    serve(traffic, model, table[:3], "abc")
    serve(traffic, second, table[3:], "d")
    traffic.feedback(ids=["b", "d"], actuals=[1, 2])
    found = duckdb.sql(f"""
        SELECT id, version, input_area, input_city, prediction, actual, time > now() - INTERVAL 1 HOUR
        FROM read_parquet('{tmp_path}/traffic/houses/records/*.parquet', union_by_name = true)
        JOIN '{tmp_path}/traffic/houses/outcomes/*.parquet' USING (id) ORDER BY id""").fetchall()
    assert found == [
        ("b", 1, table["area"][1], table["city"][1], pytest.approx(model.predict(table)[1]), 1, True),
        ("d", 2, table["area"][3], None, pytest.approx(second.predict(table)[3]), 2, True),
    ]


def test_small_files_are_merged_and_a_repeated_write_adds_nothing(traffic, model):
    for number in range(9):
        batch = batch_of(model, sales(2), [number, number + 100])
        for _ in range(2):
            write_batch(archive_of(traffic), batch, f"token{number}")
        traffic.feedback(ids=[number], actuals=[number])
    files, before = archive_of(traffic).files, traffic.records()
    assert (len(files.files(RECORDS)), len(before)) == (9, 18)
    traffic.tidy()
    assert (len(files.files(RECORDS)), len(files.files(OUTCOMES))) == (1, 1)
    assert traffic.records().equals(before)


@pytest.mark.parametrize("step", ["create", "delete"])
def test_a_merge_that_is_cut_short_loses_and_repeats_nothing(traffic, model, monkeypatch, step):
    for number in range(9):
        serve(traffic, model, sales(1), [number])
    traffic.feedback(ids=range(9), actuals=range(9))
    backend, calls = traffic.store.backend, count()
    real = getattr(backend, step)

    def failing(key, *data):
        if "/records/" in key and next(calls) >= (3 if step == "delete" else 0):
            raise Unavailable("Killed.", "store_unavailable")
        return real(key, *data)

    monkeypatch.setattr(backend, step, failing)
    with pytest.raises(Unavailable):
        traffic.tidy()
    assert (traffic.measure().versions[0].rows, len(traffic.records())) == (9, 9)


def test_a_reader_follows_rows_that_are_merged_under_it(traffic, model, monkeypatch):
    monkeypatch.setattr("linserve.feedback.archive.FILES_AT_A_TIME", 1)
    for number in range(9):
        serve(traffic, model, sales(1), [number])
    frames = archive_of(traffic).frames(RECORDS)
    first = next(frames)
    traffic.tidy()
    assert {text for frame in (first, *frames) for text in frame["id"]} == set("012345678")


def test_old_rows_expire_also_after_recording_has_stopped(tmp_path, traffic, model, monkeypatch):
    serve(traffic, model, sales(1), ["secret-old"], days_ago=31)
    serve(traffic, model, sales(1), ["secret-new"], days_ago=29)
    traffic.feedback(ids=["secret-new"], actuals=[1])
    assert ids_in(traffic) == ["secret-new"]
    traffic.stop_recording()
    traffic.tidy()
    assert "secret-old" not in stored_text(tmp_path)
    later = now() + 31 * DAY
    monkeypatch.setattr("linserve.store.traffic.now", lambda: later)
    traffic.tidy()
    assert "secret" not in stored_text(tmp_path)


def test_starting_to_record_deletes_no_old_labelled_rows_unasked(tmp_path, model, monkeypatch):
    traffic, later = linserve.Traffic("houses", tmp_path), now() + 40 * DAY
    traffic.feedback(sales(5))
    for module in ("store", "feedback"):
        monkeypatch.setattr(f"linserve.{module}.traffic.now", lambda: later)
    with pytest.raises(Conflict, match="keep_days"):
        traffic.record()
    traffic.record(keep_days=60)
    assert len(traffic.labelled()) == 5


def test_erasing_removes_the_values_and_leaves_the_other_rows(tmp_path, traffic, model):
    table = sales(3)
    table[1, "area"] = 123.456789
    serve(traffic, model, table, ["a", "secret", "b"])
    traffic.feedback(ids=["secret"], actuals=[987.654321])
    traffic.performance()
    traffic.feedback(ids=["a"], actuals=[1])
    assert all(value in stored_text(tmp_path) for value in ("secret", "123.456789", "987.654321"))
    erased = traffic.erase(["secret"])
    assert (erased.records, erased.outcomes, ids_in(traffic)) == (1, 1, ["a", "b"])
    assert not any(value in stored_text(tmp_path) for value in ("secret", "123.456789", "987.654321"))
    assert not list(tmp_path.glob("traffic/houses/reports/*"))
    serve(traffic, model, sales(1), ["secret"])
    assert "secret" in ids_in(traffic)


def test_rows_that_a_server_still_held_are_erased_too(tmp_path, traffic, model):
    held = batch_of(model, sales(2), ["secret", "a"])
    traffic.erase(["secret"])
    write_batch(archive_of(traffic), held, "token")
    assert ids_in(traffic) == ["a"]


@pytest.mark.parametrize("writer", ["server", "merge"])
def test_an_erasure_in_the_middle_of_a_write_holds(tmp_path, traffic, model, monkeypatch, writer):
    for number in range(8):
        serve(traffic, model, sales(2), ["secret", number])
    other = linserve.Traffic("houses", tmp_path)
    before_creating(monkeypatch, traffic.store.backend, RECORDS, lambda: other.erase(["secret"]))
    traffic.tidy() if writer == "merge" else serve(traffic, model, sales(2), ["secret", 0])
    assert "secret" not in stored_text(tmp_path)
    assert set(ids_in(traffic)) == set("01234567")


def test_a_report_that_was_being_measured_does_not_outlast_an_erasure(tmp_path, traffic, model, monkeypatch):
    serve(traffic, model, sales(1), ["secret"])
    traffic.feedback(ids=["secret"], actuals=[1])
    other = linserve.Traffic("houses", tmp_path)
    before_creating(monkeypatch, traffic.store.backend, REPORTS, lambda: other.erase(["secret"]))
    traffic.measure()
    assert not list(tmp_path.glob("traffic/houses/reports/*"))


def test_a_slow_measurement_does_not_replace_a_later_one_in_scrapes(tmp_path, traffic, model, monkeypatch):
    def overtake():
        traffic.feedback(ids=["b"], actuals=[2])
        assert monitor.performance("houses").outcomes == 2

    serve(traffic, model, sales(2), "ab")
    traffic.feedback(ids=["a"], actuals=[1])
    monitor = LiveErrorMonitor(traffic.store, None, tmp_path)
    monkeypatch.setattr(monitor, "call", lambda name, method: method(traffic))
    before_creating(monkeypatch, traffic.store.backend, REPORTS, overtake)
    monitor.performance("houses", is_asked_for=False)
    assert monitor.published()["houses"].outcomes == 2


def test_an_erasure_is_finished_and_forgotten_after_a_day(tmp_path, traffic, model, monkeypatch):
    serve(traffic, model, sales(2), ["secret", "a"])
    before_creating(monkeypatch, traffic.store.backend, RECORDS, lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        traffic.erase(["secret"])
    later = now() + 2 * DAY
    monkeypatch.setattr("linserve.feedback.upkeep.now", lambda: later)
    traffic.tidy()
    assert ids_in(traffic) == ["a"]
    assert not list(tmp_path.glob("traffic/houses/erasures/*"))


def test_deleting_the_model_removes_its_traffic_even_in_the_middle_of_a_write(tmp_path, traffic, model, monkeypatch):
    serve(traffic, model, sales(1), ["a"])
    traffic.feedback(ids=["a"], actuals=[1])
    traffic.performance()
    other = linserve.Store(tmp_path)
    before_creating(monkeypatch, traffic.store.backend, RECORDS, lambda: other.delete("houses", force=True))
    with pytest.raises(NotFound):
        serve(traffic, model, sales(1), ["b"])
    assert [path for path in (tmp_path / "traffic").rglob("*") if path.is_file()] == []
    trained(tmp_path)
    assert traffic.recording is None


def test_the_setting_is_format_1_and_outlasts_changes_by_release_020(tmp_path, traffic, model):
    setting = traffic.record(share=0.5, keep_days=7)
    assert all(path.read_bytes().startswith(b"linserve 1 ") for path in (tmp_path / "models/houses/log").iterdir())
    for _ in range(2):
        as_release_020_would(tmp_path)
    assert traffic.recording == setting
    trained(tmp_path)
    assert json.loads(max((tmp_path / "models/houses/log").iterdir()).read_bytes().split(b"\n")[1])["recording"]


def test_a_deletion_by_release_020_is_finished_later(tmp_path, traffic, model):
    serve(traffic, model, sales(1), ["secret"])
    as_release_020_would(tmp_path, versions=[], aliases={})
    as_release_020_would(tmp_path, versions=[[1, 1]], aliases={"live": 1})
    assert traffic.recording is None
    traffic.record()
    serve(traffic, model, sales(1), ["new"])
    assert ids_in(traffic) == ["new"]
    traffic.store.remove_deleted_traffic()
    assert "secret" not in stored_text(tmp_path)
    assert ids_in(traffic) == ["new"]


def test_a_damaged_file_is_named(tmp_path, traffic, model):
    serve(traffic, model, sales(1), ["a"])
    (path,) = tmp_path.glob("traffic/houses/records/*")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(Unavailable, match=path.name):
        traffic.records()


@pytest.mark.parametrize("change", [lambda t: t.record(keep_days=365), lambda t: t.stop_recording()])
def test_a_damaged_log_entry_does_not_undo_its_setting(tmp_path, traffic, model, change):
    setting = change(traffic)
    max((tmp_path / "models/houses/log").iterdir()).write_bytes(b"torn")
    trained(tmp_path, seed=1)
    assert traffic.recording == setting


@pytest.mark.parametrize("trains_first", [False, True])
def test_traffic_that_is_newer_than_a_restored_log_stays_with_its_model(tmp_path, traffic, model, trains_first):
    serve(traffic, model, sales(1), ["a"])
    max((tmp_path / "models/houses/log").iterdir()).unlink()
    restored = linserve.Traffic("houses", tmp_path)
    if trains_first:
        trained(tmp_path, seed=1)
        restored.store.remove_deleted_traffic()
    assert restored.records()["id"].to_list() == ["a"]
    assert restored.recording.keep_days == 30


@pytest.mark.parametrize("backed_up", [True, False], ids=["older models", "no models"])
def test_a_number_with_records_is_not_given_out_again_after_a_restore(tmp_path, traffic, model, backed_up):
    restored = tmp_path / "restored"
    if backed_up:
        shutil.copytree(tmp_path / "models", restored / "models")
    serve(traffic, trained(tmp_path, seed=1), sales(1), ["a"])
    shutil.copytree(tmp_path / "traffic", restored / "traffic")
    assert trained(restored, seed=2).card.version == 3


def test_deleting_a_model_whose_log_was_lost_removes_its_traffic(tmp_path):
    model, traffic = [trained(tmp_path) for _ in range(3)][-1], linserve.Traffic("houses", tmp_path)
    traffic.record()
    serve(traffic, model, sales(1), ["secret"])
    shutil.rmtree(tmp_path / "models/houses/log")
    linserve.Store(tmp_path).promote("houses", 3)
    linserve.Store(tmp_path).delete("houses", force=True)
    assert "secret" not in stored_text(tmp_path)
