"""The Live error page: recording, sending outcomes, the plot, and erasing."""

import pytest
from playwright.sync_api import expect

from tests.console.browser.steps import follow, sales, stored, table, visit

pytestmark = pytest.mark.external


def test_from_recording_to_a_plot_and_an_erasure(page, server):
    stored(server, "watched", sales(rows=300))
    visit(page, "/console/models/watched")
    follow(page, "Live error")
    expect(page.locator(".empty")).to_contain_text("No predictions have met their outcomes")
    page.get_by_label("Days to keep them").fill("7")
    follow(page, "Start recording", "button")
    assert server.get("/models/watched/recording").json() == {"model": "watched", "share": 1, "keep_days": 7}

    later, ids = sales(seed=1, rows=120), [f"<b>{number}&" for number in range(120)]
    rows = list(zip(later["area"], later["rooms"], later["town"], strict=True))
    assert server.post("/predict", json={"model": "watched", "instances": rows, "ids": ids}).ok
    outcomes = {"order": ids, "price": [price + 4 for price in later["price"]]}
    page.get_by_label("File").set_input_files(table("sold.csv", outcomes))
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#outcomes .error")).to_contain_text("has no column 'id'")
    page.get_by_label("Column of ids").fill("order")
    follow(page, "Send", "button")
    expect(page.locator("#outcome")).to_contain_text("Stored 120 outcomes")
    expect(page.locator("#worse")).to_contain_text("clearly worse")
    expect(page.locator("#plot-live-rmse svg")).to_contain_text("version 1")
    rmse = server.get("/models/watched/performance").json()["versions"][0]["metrics"]["rmse"]
    expect(page.locator("#live-error")).to_contain_text(f"{rmse:.4g}")

    page.get_by_label("Id", exact=True).fill(ids[5])
    page.get_by_role("button", name="Show its records").click()
    expect(page.locator("#found")).to_contain_text(f'"id": "{ids[5]}"')
    page.once("dialog", lambda dialog: dialog.accept())
    follow(page, "Erase it", "button")
    expect(page.locator("#outcome")).to_contain_text("Erased 1 record and 1 outcome")
    expect(page.locator("#live-error")).to_contain_text("119 rows")
    follow(page, "Stop recording", "button")
    assert server.get("/models/watched/recording").json()["share"] == 0
