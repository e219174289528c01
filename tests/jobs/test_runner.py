"""The moment at which a job stops being cancellable."""

import json

import pytest

from linserve.server.jobs.records import JobRecord, new_id
from linserve.server.jobs.runner import CANCELLED, PendingJob, Runner
from linserve.server.jobs.submission import Submission
from linserve.server.settings import Settings
from linserve.store import Store
from tests.jobs.support import QUICK


class CancelledWhileStoring(PendingJob):
    def __setattr__(self, name, value):
        super().__setattr__(name, value)
        if name == "storing" and value:
            self.halt = CANCELLED


@pytest.fixture
def runner(tmp_path):
    runner = Runner(Settings(store=str(tmp_path / "store")), out_of_grace=lambda: True)
    yield runner
    runner.kill()


def test_a_job_is_cancelled_or_stored_and_never_both(runner, tmp_path):
    (tmp_path / "body").write_text(json.dumps(QUICK))
    work = JobRecord(new_id()), Submission([], body=tmp_path / "body"), tmp_path
    late = CancelledWhileStoring(*work)
    assert runner.run(late).card["version"] == 1
    assert late.halt is CANCELLED
    assert runner.run(PendingJob(*work, halt=CANCELLED)) is CANCELLED
    assert Store(tmp_path / "store").card("default").version == 1
