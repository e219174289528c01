from datetime import timedelta

import pytest
from msgspec.structs import replace

from linserve.errors import Unavailable
from linserve.server.jobs import records
from linserve.server.jobs.records import JobRecord, JobRecords, new_id
from linserve.store import Store


@pytest.fixture
def kept(tmp_path):
    return JobRecords(Store(tmp_path))


def later(monkeypatch, **span):
    moment = records.now() + timedelta(**span)
    monkeypatch.setattr(records, "now", lambda: moment)


def test_the_latest_record_is_read_and_the_end_replaces_the_rest(kept, tmp_path):
    job = JobRecord(new_id())
    for count in range(5):
        kept.beat(replace(job, progress={"stage": count}), count)
        assert kept.read(job.id).progress == {"stage": count}
    kept.ask_to_cancel(job.id)
    kept.end(replace(job, status="succeeded"))
    assert kept.read(job.id).status == "succeeded"
    assert [path.suffix for path in (tmp_path / "jobs").iterdir()] == [".end"]


def test_only_an_unfinished_job_fails_by_silence(kept, monkeypatch):
    running, done = JobRecord(new_id(), status="running"), JobRecord(new_id(), status="succeeded")
    kept.beat(running, 0)
    kept.end(done)
    later(monkeypatch, seconds=31)
    assert (kept.read(running.id).error["code"], kept.read(done.id)) == ("job_lost", done)


def test_records_go_after_a_week(kept, monkeypatch):
    job = JobRecord(new_id(), status="cancelled")
    kept.end(job)
    later(monkeypatch, days=6)
    kept.remove_old()
    assert kept.read(job.id) == job
    later(monkeypatch, days=2)
    kept.remove_old()
    assert kept.read(job.id) is None


def test_a_damaged_record_is_reported_as_such(kept, tmp_path):
    job = JobRecord(new_id(), status="cancelled")
    kept.end(job)
    next((tmp_path / "jobs").iterdir()).write_bytes(b"{\xff")
    with pytest.raises(Unavailable, match="damaged"):
        kept.read(job.id)
