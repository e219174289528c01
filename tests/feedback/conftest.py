import pytest

import linserve
from tests.feedback.support import trained


@pytest.fixture
def model(tmp_path):
    return trained(tmp_path)


@pytest.fixture
def traffic(tmp_path, model):
    traffic = linserve.Traffic("houses", tmp_path)
    traffic.record()
    return traffic
