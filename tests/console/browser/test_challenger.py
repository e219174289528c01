"""Retraining from feedback, comparing and the canary, on the Versions page."""

import pytest
from playwright.sync_api import expect

from tests.console.browser.steps import follow, sales, stored, table, visit

pytestmark = pytest.mark.external


def test_a_challenger_is_trained_compared_and_tried(page, server):
    stored(server, "tried")
    later = sales(1, 200)
    later["price"] = [price + 9 for price in later["price"]]
    server.post("/feedback", json={"model": "tried", "data": later}).raise_for_status()
    visit(page, "/console/models/tried/versions")
    page.get_by_label("The new version").select_option("never")
    follow(page, "Train on traffic", "button")
    expect(page.locator("#outcome")).to_have_text("Version 2 was trained on 200 rows, and is not live.")

    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("tried@2 is better, by rmse on 40 rows.")
    page.locator("#compare-file").set_input_files(table("sales.csv", sales(2)))
    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator("#verdict")).to_contain_text("tried@1 is better, by rmse on 60 rows.")

    follow(page, "Start the canary", "button")
    expect(page.locator("#versions")).to_contain_text("canary, 10%")
    follow(page, "End the canary", "button")
    assert server.get("/models/tried/canary").json()["version"] is None
