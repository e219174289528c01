"""One server for each way in, shared by the tests that change nothing but models of their own."""

import pytest

from linserve.store import Store
from tests.support.handmade import AREA, CITY, make_model
from tests.support.server import WAYS, Server


@pytest.fixture(scope="session", params=WAYS)
def shared_server(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    Store(folder).save(make_model([AREA, CITY]))
    workers = 2 if request.param == "serve" else 1
    with Server(folder, request.param, workers=workers, max_predict_bytes=3 << 20, default_model="houses") as server:
        yield server
