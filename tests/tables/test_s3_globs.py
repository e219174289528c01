"""Patterns over buckets as other programs leave them: with folder markers, and with `//` in keys."""

import pytest

import linserve
from linserve.errors import NotFound, Unavailable
from linserve.tables.sources.s3_files import objects_named
from tests.support.fake_s3 import error

TABLES = ["data/a b+é.csv", "data/day=1/b.csv", "data/spark.csv/part-0.csv"]
MARKERS = ["data/", "data/day=1/", "data/day=1_$folder$", "data/day=2/", "data/spark.csv/", "data/spark.csv"]
ODD = ["data//c.csv", "data/logs//d e.csv", "data/logs/../e.txt"]


def table(key):
    return f"x,y\n{len(key)},1\n{sum(key.encode())},2\n1,4\n".encode()


def fill(fake_s3, tables):
    fake_s3.objects = {key: table(key) for key in tables} | dict.fromkeys(MARKERS, b"")
    fake_s3.page_size = 3


def keys(pattern):
    found = {file.entry.key: b"".join(file.pieces()) for file in objects_named(f"s3://bucket/{pattern}")}
    assert found == {key: table(key) for key in found}
    return list(found)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [("data/*", TABLES[:1]), ("data/**", TABLES), ("**/*.csv", TABLES), ("*/*", TABLES[:1]), ("data/*/*", TABLES[1:])],
)
def test_folder_markers_are_not_files(fake_s3, pattern, expected):
    fill(fake_s3, TABLES)
    assert keys(pattern) == expected


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("data/*", TABLES[:1]),
        ("data/day=*/*.csv", TABLES[1:2]),
        ("data/**/*.csv", sorted(TABLES + ODD[:2])),
        ("**", sorted(TABLES + ODD[:2])),
        ("data//*.csv", ODD[:1]),
        ("data/logs//d e.csv", ODD[1:2]),
    ],
)
def test_a_double_slash_is_a_folder_with_no_name(fake_s3, pattern, expected):
    fill(fake_s3, TABLES + ODD)
    assert keys(pattern) == expected


def test_a_key_may_begin_with_a_slash(fake_s3):
    fill(fake_s3, ["/a.csv", "b.csv"])
    assert (keys("/a.csv"), keys("/*.csv"), keys("*.csv")) == (["/a.csv"], ["/a.csv"], ["b.csv"])
    assert keys("**/*.csv") == ["/a.csv", "b.csv"]


def test_an_empty_file_is_still_a_file(fake_s3):
    fake_s3.objects = {"data/": b"", "data/a.csv": b""}
    assert list(map(str, objects_named("s3://bucket/data/**"))) == ["s3://bucket/data/a.csv"]
    del fake_s3.objects["data/a.csv"]
    with pytest.raises(NotFound, match="no file"):
        objects_named("s3://bucket/data/**")


def test_training_reads_every_match_through_throttling(fake_s3):
    fill(fake_s3, TABLES + ODD)
    fake_s3.fault = lambda _: error(503, "SlowDown") if len(fake_s3.requests) % 4 == 0 else None
    assert linserve.train("s3://bucket/data/**/*.csv", target="y", test_size=0).card.rows.used == 15


def test_a_refused_listing_is_explained_without_its_signature(fake_s3):
    fake_s3.fault = lambda _: error(403, "AccessDenied")
    with pytest.raises(Unavailable, match="AccessDenied") as caught:
        objects_named("s3://bucket/data//*.csv")
    assert "Signature" not in str(caught.value)
