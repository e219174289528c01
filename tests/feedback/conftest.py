import time

import pytest

import linserve
from tests.feedback.support import trained


@pytest.fixture(autouse=True)
def within_one_day():
    """Records are reported and merged by their day in UTC, so a test that is about to meet midnight waits for it."""
    if (left := -time.time() % 86400) < 30:
        time.sleep(left)


@pytest.fixture
def model(tmp_path):
    return trained(tmp_path)


@pytest.fixture
def traffic(tmp_path, model):
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.record()
    return traffic
