import shutil

import pytest
from playwright.sync_api import expect

from tests.support.browsing import chromium, tab
from tests.support.server import Server

pytestmark = pytest.mark.external


def test_the_page_asks_for_the_token_and_then_runs_its_examples(recipe_store, tmp_path):
    store = shutil.copytree(recipe_store, tmp_path / "store")
    with Server(store, read_token="reader", admin_token="admin") as server, chromium() as browser, tab(browser) as page:
        page.goto(f"{server.url}/docs")
        page.fill("#token", "admin")
        page.press("#token", "Enter")
        for operation, status in (("Predict-post_predict", "200"), ("Train-post_train", "201")):
            panel = page.locator(f"#operations-{operation}")
            panel.locator(".opblock-summary-control").click()
            panel.locator(".execute").click()
            expect(panel.locator(".live-responses-table tbody .response-col_status")).to_have_text(status)
    # A breach of the Content-Security-Policy would be among these.
    assert [complaint for complaint in page.complaints if "401 (Unauthorized)" not in complaint] == []
