import secrets

import pytest

from linserve.store import Store
from tests.support.minio import Minio, use_s3


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio, monkeypatch):
    """An empty store on MinIO."""
    use_s3(monkeypatch, minio.port)
    return Store(minio.location(secrets.token_hex(8)))


@pytest.fixture
def folder(tmp_path):
    """An empty store in a folder that does not exist yet."""
    return Store(tmp_path / "store")


@pytest.fixture(params=["folder", pytest.param("bucket", marks=pytest.mark.external)])
def store(request):
    return request.getfixturevalue(request.param)
