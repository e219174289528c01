"""Tables in a real MinIO, read with and without a cluster."""

import pytest
from obstore.store import S3Store

import linserve
from linserve.errors import Invalid, NotFound, Unavailable
from linserve.tables.sources import s3_files as objects
from tests.cluster.dask_cluster import Cluster
from tests.cluster.parts import assert_same, write_parts
from tests.support.minio import BUCKET, Minio, use_s3

pytestmark = pytest.mark.external

OPTIONS = {"target": "y", "exclude": "sold"}


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as minio, pytest.MonkeyPatch.context() as patch:
        use_s3(patch, minio.port)
        write_parts(minio.folder / "parts")
        bucket = S3Store(BUCKET, client_options={"allow_http": True})
        for path in (minio.folder / "parts").iterdir():
            bucket.put(f"parts/{path.name}", path.read_bytes())
        for key in ("parts/deeper/bad.csv", "parts/.hidden.csv"):
            bucket.put(key, b"a,y\n1,2\n2,3\nsome,4\n")
        yield minio


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_url_reads_as_the_folder_does(minio, kind, monkeypatch):
    monkeypatch.setattr(objects, "RANGE_BYTES", 20_000)
    model = linserve.train(minio.location(f"parts/*.{kind}"), **OPTIONS)
    assert_same(model, linserve.train(minio.folder / "parts" / f"*.{kind}", **OPTIONS))


def test_workers_read_their_own_objects(minio, tmp_path):
    with Cluster(tmp_path, environment=minio.environment) as cluster:
        model = linserve.train(minio.location("parts/*.parquet"), cluster=cluster.address, **OPTIONS)
        with pytest.raises(Invalid, match=r"s3://linserve/parts/deeper/bad\.csv line 4"):
            linserve.train(minio.location("**/b*.csv"), cluster=cluster.address, target="y")
    assert_same(model, linserve.train(minio.folder / "parts" / "*.parquet", **OPTIONS))


@pytest.mark.parametrize(
    ("url", "fault", "words"),
    [
        ("s3://linserve/parts/9.csv", NotFound, "no file"),
        ("s3://linserve/parts/*.xlsx", NotFound, "no file"),
        ("s3://linserve/parts/", Invalid, "is a folder. Name its files"),
        ("s3://linserve/../0.csv", Invalid, "of the form"),
        ("s3://absent/*.csv", Unavailable, "NoSuchBucket"),
    ],
)
def test_a_wrong_url_is_explained(minio, url, fault, words):
    with pytest.raises(fault, match=words):
        linserve.train(url, **OPTIONS)


def test_wrong_credentials_are_explained(minio, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not-the-password")
    with pytest.raises(Unavailable, match="SignatureDoesNotMatch"):
        linserve.train(minio.location("parts/*.csv"), **OPTIONS)


def test_partition_folders_are_columns_wherever_they_are_read(minio, tmp_path):
    bucket = S3Store(BUCKET, client_options={"allow_http": True})
    for region, rows in {"north": b"x,y\n1,2\n2,4\n4,8\n", "south": b"x,y\n1,12\n3,16\n5,20\n"}.items():
        bucket.put(f"sales/region={region}/0.csv", rows)
        (tmp_path / f"sales/region={region}").mkdir(parents=True)
        (tmp_path / f"sales/region={region}/0.csv").write_bytes(rows)
    bucket.put("sales/_SUCCESS", b"{}")
    with Cluster(tmp_path, environment=minio.environment) as cluster:
        for data in (minio.location("sales/"), minio.location("sales/*/*.csv"), tmp_path / "sales"):
            for where in ({}, {"cluster": cluster.address}):
                model = linserve.train(data, target="y", **where)
                assert model.predict({"x": [1], "region": ["south"]}) == pytest.approx([12])
