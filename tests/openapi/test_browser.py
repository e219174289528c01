import shutil

import pytest
from selenium import webdriver

from tests.support.server import Server, eventually

pytestmark = pytest.mark.external


@pytest.fixture
def browser():
    """Chromium, which can reach nothing but this machine."""
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless", "no-sandbox", "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # Without a path, Selenium would try to download a driver.
    driver = shutil.which("chromedriver")
    assert driver
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running


def test_the_page_asks_for_the_token_and_then_runs_its_examples(browser, recipe_store, tmp_path):
    def shown(selector):
        return eventually(lambda: [e for e in browser.find_elements("css selector", selector) if e.is_displayed()])[0]

    with Server(shutil.copytree(recipe_store, tmp_path / "store"), read_token="reader", admin_token="admin") as server:
        browser.get(f"{server.url}/docs")
        shown("#token").send_keys("admin\n")
        for operation, status in (("Predict-post_predict", "200"), ("Train-post_train", "201")):
            shown(f"#operations-{operation} .opblock-summary-control").click()
            shown(f"#operations-{operation} .execute").click()
            assert shown(f"#operations-{operation} .live-responses-table tbody .response-col_status").text == status
    # A breach of the Content-Security-Policy would be logged here.
    assert [entry for entry in browser.get_log("browser") if "401 (Unauthorized)" not in entry["message"]] == []
