"""Try it shows the answer to the row in the form, from the version that the page names."""

from decimal import Decimal

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

from tests.console.browser.steps import follow, number, prediction, run_curl, sales, stored, visit
from tests.support.browsing import ready, tab
from tests.support.firefox import firefox
from tests.support.server import eventually

pytestmark = pytest.mark.external

# What is typed, and what it means in English and in German. None is a refusal.
TYPED = [
    ("72,5", 72.5, 72.5),
    ("1.234,5", 1234.5, 1234.5),
    ("1,234", None, 1.234),
    ("1.234", 1.234, None),
    ("7,2,5", None, None),
    ("", None, None),
    ("72.5", 72.5, 72.5),
]


@pytest.fixture(scope="module")
def answer(server):
    stored(server, "typed")

    def predict(area, rooms):
        return server.post("/predict", json={"model": "typed", "instances": [[area, rooms, "Ax"]]}).json()

    return lambda *row: approx(predict(*row)["predictions"][0], rel=2e-4, abs=0.01)


def type_into(field, text):
    field.clear()
    field.press_sequentially(text)
    field.press("Enter")


@pytest.mark.parametrize("language", ["en-US", "de-DE"])
def test_numbers_and_back_in_chromium(browser, server, answer, language):
    with tab(browser, base_url=server.url, locale=language) as page:
        prediction(visit(page, "/console/models/typed/try"))
        type_into(page.get_by_label("rooms"), "2")
        for text, *meanings in TYPED:
            type_into(page.get_by_label("area"), text)
            if (meant := meanings[language == "de-DE"]) is None:
                expect(page.get_by_label("area")).to_have_attribute("aria-invalid", "true")
                expect(page.locator("#prediction")).to_have_text("–")
                expect(page.locator("#curl")).to_be_empty()
            else:
                assert prediction(page) == answer(meant, 2)
        follow(page, "Versions")
        page.go_back()
        expect(ready(page).get_by_label("area")).to_have_value("72.5")
        assert prediction(page) == answer(72.5, 2)
        assert page.complaints == []


@pytest.mark.parametrize("language", ["en-US", "de-DE"])
def test_numbers_and_back_in_firefox(server, answer, tmp_path, language):
    with firefox(tmp_path, language) as browser:

        def shown():
            return number(eventually(lambda: browser.text("#prediction").strip("–") or browser.text(".error")))

        browser.visit(f"{server.url}/console/models/typed/try")
        assert browser.run("return navigator.language") == language
        shown()
        browser.enter("#input-2", "2")
        for text, *meanings in TYPED:
            browser.enter("#input-1", text)
            if (meant := meanings[language == "de-DE"]) is None:
                assert browser.text("#try .error")
                assert (browser.text("#prediction"), browser.text("#curl")) == ("–", "")
            else:
                assert shown() == answer(meant, 2)
        browser.visit(f"{server.url}/console/models/typed/versions")
        browser.back()
        assert shown() == answer(72.5, 2)
        assert browser.run("return document.querySelector('#input-1').value") == "72.5"


def test_a_number_reads_back_as_any_language_writes_it(page):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=300) * 10.0 ** rng.integers(-3, 10, 300)).tolist()
    check = """async values => {
        const { readNumber } = await import("/console/static/numbers.js");
        const misread = [];
        for (const language of ["en", "de", "fr", "de-CH", "sv", "en-IN"]) {
            for (const places of [1, 2, 3, 6]) {
                const digits = { minimumFractionDigits: places, maximumFractionDigits: places };
                for (const value of values) {
                    const text = value.toLocaleString(language, digits);
                    const meant = Number(value.toLocaleString("en", { ...digits, useGrouping: false }));
                    if (readNumber(text, (1.5).toLocaleString(language)[1]) !== meant) misread.push(text);
                }
            }
        }
        return misread;
    }"""
    assert visit(page, "/").evaluate(check, values) == []


def test_a_stale_tab_keeps_to_its_version_and_says_so(page, server):
    stored(server, "moving")
    first = prediction(visit(page, "/console/models/moving/try"))
    stored(server, "moving", sales() | {"price": [3 * price for price in sales()["price"]]}, promote="always")
    type_into(page.get_by_label("rooms"), page.get_by_label("rooms").input_value())
    assert prediction(page) == first
    assert run_curl(page)["version"] == 1
    expect(page.locator("#outdated")).to_contain_text("Version 2 is live now")


def test_an_unseen_level_and_a_time_of_day_give_figures_that_add_up(page, server):
    hours = np.random.default_rng(0).integers(0, 240, 60)
    columns = sales() | {"at": [str(np.datetime64("2024-03-01T00:00") + np.timedelta64(hour, "h")) for hour in hours]}
    columns["price"] = (101_000 + (np.array(columns["price"]) + hours) / 100).tolist()
    stored(server, "timed", columns)
    visit(page, "/console/models/timed/try")
    page.get_by_label("town", exact=True).select_option(label="Another level…")
    page.get_by_label("Another level of town").fill("Zug")
    type_into(page.get_by_label("at", exact=True), "2024-03-04 14:30")
    row = {"area": 100, "rooms": 2, "town": "Zug", "at": "2024-03-04T14:30:00"}
    for name in ("area", "rooms"):
        type_into(page.get_by_label(name), str(row[name]))
    reply = server.post("/predict", json={"model": "timed", "instances": [row], "unknown": "average"}).json()
    assert prediction(page) == approx(reply["predictions"][0], abs=1e-3)
    expect(page.locator("#warnings")).to_contain_text("has not seen this level of town")
    texts = page.locator("#contributions .number").all_inner_texts()
    *parts, total = (Decimal(text.replace(",", "").replace("−", "-")) for text in texts)
    assert (sum(parts), texts[-1]) == (total, page.locator("#prediction").inner_text())
    low, _, high = page.locator("#interval").inner_text().split()[-3:]
    assert number(low) < total < number(high)


def test_a_model_with_a_link_shows_its_prediction_and_not_its_score(page, server):
    columns = sales()
    stored(server, "counts", columns | {"price": [round(price) for price in columns["price"]]}, algorithm="poisson")
    type_into(visit(page, "/console/models/counts/try").get_by_label("area"), "180")
    assert prediction(page) == approx(run_curl(page)["predictions"][0], rel=1e-3)
    assert np.exp(number(page.locator("#total").inner_text())) == approx(prediction(page), rel=1e-3)
