"""Promote and Roll back do what they say, or are refused."""

import pytest
from playwright.sync_api import expect

from tests.console.browser.steps import follow, sales, stored, visit
from tests.support.browsing import ready

pytestmark = pytest.mark.external


def live(server, name):
    return server.get(f"/models/{name}").json()["version"]


def test_a_stale_page_changes_nothing_and_a_double_click_acts_once(page, server):
    for _ in range(2):
        stored(server, "stale")
    visit(page, "/console/models/stale/versions")
    stored(server, "stale")
    page.get_by_role("button", name="Promote version 1").click()
    expect(page.locator(".error")).to_contain_text("is 3, not 2")
    expect(page.locator("#outdated")).to_contain_text("Version 3 is live now")
    server.put("/models/stale/aliases/live", json={"version": 2}).raise_for_status()
    page.get_by_role("button", name="Roll back to version 1").click()
    expect(page.locator(".error")).to_contain_text("would now return to version 3, not 1")
    assert live(server, "stale") == 2

    page.reload()
    follow(ready(page), "Roll back to version 3", "button")
    expect(page.locator("#outcome")).to_have_text("Version 3 is live now.")
    # The page changed between the two halves of the double click.
    page.get_by_role("button", name="Roll back to version 2").hover()
    sent = len(page.requests)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.reload()
    assert [request.url for request in page.requests[sent:] if request.method != "GET"] == []
    assert live(server, "stale") == 3


def test_a_held_back_version_gives_its_reason_before_it_is_promoted(page, server):
    stored(server, "held", exclude=["town"])
    stored(server, "held")
    expect(visit(page, "/").locator("tr [href$='/held@2']")).to_have_text("2 held back")
    visit(page, "/console/models/held/versions")
    expect(page.locator("tr.reason")).to_contain_text("would break")
    page.get_by_role("button", name="Promote version 2").dblclick()
    expect(page.locator("#promote-dialog")).to_contain_text("would break")
    page.get_by_role("button", name="Leave it").click()
    expect(page.locator("#promote-dialog")).to_be_hidden()
    assert live(server, "held") == 1
    page.get_by_role("button", name="Promote version 2").click()
    follow(page, "Promote anyway", "button")
    assert live(server, "held") == 2


def test_the_notes_of_a_rollback_are_shown(page, server):
    stored(server, "grown")
    stored(server, "grown", sales(1), append=True)
    follow(visit(page, "/console/models/grown/versions"), "Roll back to version 1", "button")
    expect(page.locator("#outcome")).to_contain_text("lacks 1 of the tables appended")
