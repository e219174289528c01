"""One Chromium and one server for all of these tests, so each test names its own models."""

import pytest

from tests.support.browsing import chromium, tab
from tests.support.server import Server


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("store")) as running:
        yield running


@pytest.fixture
def page(browser, server):
    with tab(browser, base_url=server.url) as opened:
        yield opened
        # Chromium complains of every refusal and lost request. Anything else is a fault of the page.
        assert [said for said in opened.complaints if "Failed to load resource" not in said] == []
