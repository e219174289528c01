from contextlib import closing

import pytest

from tests.export.engines import Database, Onnx, open_engine
from tests.support.postgres import postgres

DATABASES = ["duckdb", "sqlite", pytest.param("postgres", marks=pytest.mark.external)]


@pytest.fixture(scope="session")
def postgres_connection():
    with postgres() as connection:
        yield connection


def connected(request):
    if request.param == "onnx":
        yield Onnx()
    elif request.param == "postgres":
        yield Database("postgres", request.getfixturevalue("postgres_connection"))
    else:
        with closing(open_engine(request.param)) as connection:
            yield Database(request.param, connection)


@pytest.fixture(params=DATABASES)
def database(request):
    yield from connected(request)


@pytest.fixture(params=[*DATABASES, "onnx"])
def engine(request):
    yield from connected(request)
