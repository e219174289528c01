import re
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
            # The CSV example needs its own query parameters, which come with it.
            panel.locator(".opblock-section-request-body select.content-type").select_option("text/csv")
            expect(panel.locator("textarea")).to_have_value(re.compile(r"^\w+,[\w,]+\n\d"))
            panel.locator(".execute").click()
            expect(panel.locator(".request-url")).to_contain_text(re.compile(r"\?(model|name)="))
            expect(panel.locator(".live-responses-table tbody .response-col_status")).to_have_text(status)
            panel.locator(".opblock-section-request-body select.content-type").select_option("application/json")
            expect(panel.locator("textarea")).to_have_value(re.compile(r"^{"))
            panel.locator(".execute").click()
            expect(panel.locator(".request-url")).not_to_contain_text("?")
    # A breach of the Content-Security-Policy would be among these.
    assert [complaint for complaint in page.complaints if "401 (Unauthorized)" not in complaint] == []
