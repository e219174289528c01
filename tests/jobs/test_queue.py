"""What other threads may do at the worst moment for the queue and its supervisor."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from gunicorn.arbiter import Arbiter

from linserve.errors import Unavailable
from linserve.server.jobs.queue import Queue
from linserve.server.jobs.records import JobRecords, new_id
from linserve.server.jobs.submission import Submission
from linserve.server.jobs.supervisor import Supervisor
from linserve.server.jobs.upload_folders import UploadFolder, upload_folders
from linserve.server.processes.master import _Master
from linserve.server.settings import Settings
from linserve.store import Store


def test_a_job_that_is_refused_while_it_is_being_recorded_leaves_no_record(tmp_path, monkeypatch):
    records = JobRecords(Store(tmp_path / "store"))
    queue, beat = Queue(Settings(), tmp_path, records), records.beat
    monkeypatch.setattr(records, "beat", lambda *arguments: (beat(*arguments), queue.close(0)))
    with pytest.raises(Unavailable, match="shutting down"):
        queue.submit(Submission([]), tmp_path / new_id(), wait=0)
    assert records.recent(10) == queue.jobs() == []


def test_a_run_folder_that_is_deleted_while_it_is_listed_has_no_uploads(tmp_path, monkeypatch):
    def deleted_first(path):
        monkeypatch.undo()
        shutil.rmtree(path)
        return os.listdir(path)  # noqa: PTH208

    with UploadFolder(tmp_path, "job") as upload:
        assert upload_folders(tmp_path) == [upload.folder]
        monkeypatch.setattr(Path, "iterdir", deleted_first)
        assert upload_folders(tmp_path) == []


def test_no_supervisor_can_start_while_a_worker_is_forked(tmp_path, monkeypatch):
    supervisor, could_start = Supervisor(Settings(), tmp_path), []
    master = object.__new__(_Master)
    master.app = SimpleNamespace(service=SimpleNamespace(run_dir=tmp_path, supervisor=supervisor))
    monkeypatch.setattr(Arbiter, "spawn_worker", lambda _: could_start.append(not supervisor.spawning.locked()))
    master.spawn_worker()
    supervisor.close()
    assert could_start == [False]
