"""Choosing curves on the Train page, and reading and trying the model."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.browser.steps import choose, follow, visit

pytestmark = pytest.mark.external

CAFE = Path(__file__).parents[3] / "models" / "data" / "cafe.csv"


def test_curves_are_one_choice_which_a_retrain_keeps_and_can_undo(page, server):
    choose(visit(page, "/console/train"), CAFE)
    expect(page.get_by_role("radio", name="Straight lines")).to_be_checked()
    page.locator("#columns [type=radio]").last.check()
    page.get_by_role("radio", name="Curves").check()
    follow(page, "Train", "button")
    expect(page.locator("#plot-effect-1")).to_contain_text("As temperature goes from")

    follow(page, "Try it")
    page.get_by_label("temperature").fill("-5")
    page.get_by_role("button", name="Predict").click()
    expect(page.locator("#contributions tbody th", has_text="temperature")).to_have_attribute("data-value", "-5")
    expect(page.locator("#contributions p")).to_contain_text("logarithm of the prediction")

    follow(page, "Retrain")
    expect(page.get_by_role("radio", name="Curves")).to_be_checked()
    choose(page, CAFE)
    page.get_by_role("radio", name="Straight lines").check()
    follow(page, "Train", "button")
    expect(page.locator("#advice")).to_contain_text("Curves would predict clearly better")
    follow(page, "Versions")
    expect(page.locator(".comparison")).to_contain_text("rises, then falls")
