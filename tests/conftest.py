import pytest

from tests.support.fake_s3 import FakeS3
from tests.support.minio import use_s3


@pytest.fixture
def fake_s3(monkeypatch):
    with FakeS3() as server:
        use_s3(monkeypatch, server.server_port)
        yield server
