import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from tests.support.fake_s3 import FakeS3
from tests.support.minio import use_s3

# Every run tries the same examples, and none fails because the machine is busy.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
# Hypothesis also draws constants from the modules imported so far, which depend on the tests that ran before.
providers._get_local_constants = providers.Constants


@pytest.fixture
def fake_s3(monkeypatch):
    with FakeS3() as server:
        use_s3(monkeypatch, server.server_port)
        yield server
