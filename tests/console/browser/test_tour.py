"""A first use of the console from end to end, with hostile names, refusals and tokens."""

import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx

import linserve
from tests.console.browser.steps import choose, drop, follow, number, prediction, run_curl, table
from tests.support.browsing import ready, tab
from tests.support.server import Server

pytestmark = pytest.mark.external

DATA = Path(__file__).parents[3] / "models" / "data"
HOSTILE = '<img src=x onerror=alert(1)>, it\'s "$(echo `x`)" \\ 面积'


def enter(page, token):
    page.get_by_label("Token", exact=True).fill(token)
    page.keyboard.press("Enter")


def test_upload_train_predict_retrain_and_roll_back(browser, server):
    with tab(browser) as page:
        page.goto(server.url)
        follow(ready(page), "Train a model")
        choose(page, DATA / "houses.csv")
        page.get_by_label("Predict price").check()
        follow(page, "Train", "button")
        expect(page.locator("h1")).to_have_text("houses version 1 live")
        expect(page.locator("#plot-residuals svg")).to_be_visible()

        follow(page, "Try it")
        first = prediction(page)
        page.get_by_label("area").fill("150")
        with page.expect_response("**/predict"):
            page.keyboard.press("Enter")
        expected = run_curl(page)
        assert '"area": 150' in page.locator("#curl").text_content()
        assert prediction(page) == approx(expected["predictions"][0], abs=0.01)
        assert number(page.locator("#interval").inner_text().split()[-1]) == approx(
            expected["intervals"][0][1], abs=0.01
        )
        expect(page.locator("#contributions tbody th")).to_have_text(["area", "rooms"])

        follow(page, "Retrain")
        rng = np.random.default_rng(0)
        area, rooms = rng.uniform(50, 200, 40).round(), rng.integers(1, 6, 40)
        choose(
            page,
            table(
                "new.csv", {"area": area, "rooms": rooms, "price": 12 + 0.7 * area + 8 * rooms + rng.normal(size=40)}
            ),
        )
        expect(page.get_by_label("Predict price")).to_be_checked()
        follow(page, "Train", "button")
        expect(page.locator("h1")).to_have_text("houses version 2 live")

        follow(page, "Versions")
        expect(page.get_by_role("row", name="Rows 40 17")).to_be_visible()
        follow(page, "Roll back to version 1", "button")
        expect(page.locator("h1")).to_have_text("houses version 1 live")
        follow(page, "Try it")
        assert prediction(page) == first
        follow(page, "Versions")
        follow(page, "Promote version 2", "button")
        assert server.get("/models/houses").json()["version"] == 2
        follow(page, "Drift")
        # To a browser, localhost is another site than 127.0.0.1, and a link from there is no local call.
        page.goto(f"http://localhost:{server.port}/")
        page.evaluate("address => location.assign(address)", f"{server.url}/console/models/houses")
        expect(page.locator("#plot-residuals svg")).to_be_visible()
        page.goto(f"{server.url}/models/houses/report")
        assert page.locator("h1").evaluate("title => getComputedStyle(title).fontSize") == "27px"
        assert page.complaints == []
        assert all(f":{server.port}/" in request.url for request in page.requests)


def test_hostile_names_stay_text_from_the_file_to_the_shell_on_a_phone(browser, server):
    rng = np.random.default_rng(0)
    columns = {
        HOSTILE: rng.choice([HOSTILE, "plain"], 90),
        "__proto__": rng.normal(size=90),
        "drop, me": rng.normal(size=90),
        "zone": rng.integers(1, 4, 90),
        "name": rng.choice(["<b>one</b>", "two", "three" * 30], 90),
    }
    with tab(browser, viewport={"width": 360, "height": 700}, color_scheme="dark") as page:

        def check():
            assert page.locator("main img, main script, b:text-is('one')").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 360

        page.goto(f"{server.url}/console/train")
        drop(ready(page), table("<img src=x>.csv", columns))
        expect(page.locator("#file-name")).to_have_text("<img src=x>.csv")
        page.get_by_label("Predict name").check()
        page.get_by_label("Use drop, me").uncheck()
        page.get_by_label("Type of zone").select_option("category")
        check()
        follow(page, "Train", "button")
        check()
        inputs = server.get("/models/img-src-x").json()["inputs"]
        assert {c["name"]: c["type"] for c in inputs} == {
            HOSTILE: "category",
            "__proto__": "number",
            "zone": "category",
        }
        follow(page, "Try it")
        expect(page.locator("#probabilities tr")).to_have_count(3)
        assert set(page.locator("#contributions tbody th").all_text_contents()) == {HOSTILE, "__proto__", "zone"}
        assert run_curl(page)["predictions"] == [page.locator("#prediction").text_content()]
        check()
        for name in ("Versions", "Drift", "Models"):
            follow(page, name)
            check()
        assert page.complaints == []


def test_options_follow_the_algorithm_and_errors_stand_beside_their_cause(browser, server):
    areas = ["about 90" if n == 12 else n * 7 % 50 for n in range(40)]
    with tab(browser) as page:

        def refused(holder, words):
            page.get_by_role("button", name="Train", exact=True).click()
            expect(page.locator(f"{holder} .error[data-shown]")).to_contain_text(words)

        page.goto(f"{server.url}/console/train")
        ready(page)
        refused("#file-field", "Choose a file")
        choose(page, table("bad.csv", {"area": areas, "price": np.arange(40) * 1.5}))
        refused("#columns", "Pick the column")
        page.get_by_label("Predict price").check()
        refused("tr[data-column*=area]", "bad.csv line 14")

        page.get_by_text("Options", exact=True).click()
        page.get_by_label("missing_values").fill("about 90")
        page.keyboard.press("Tab")
        expect(page.get_by_label("Type of area")).to_contain_text("number")
        page.get_by_label("algorithm").select_option("linear")
        expect(page.get_by_label("alpha")).to_be_hidden()
        page.get_by_label("algorithm").select_option("ridge")
        page.get_by_label("alpha").fill("-1")
        refused(".field:has([name=alpha])", "alpha cannot be")
        expect(page.get_by_label("alpha")).to_be_focused()

        page.get_by_label("algorithm").select_option("linear")
        page.get_by_label("features").fill("log(aera)")
        refused(".field:has([name=features])", "Did you mean 'area'?")
        page.get_by_label("features").fill("")
        page.get_by_label("solver").select_option("gradient")
        page.get_by_label("learning_rate").fill("50")
        refused(".field:has([name=learning_rate])", "diverges")

        page.get_by_label("learning_rate").fill("1e-9")
        page.get_by_label("epochs").fill("1000000000")
        page.get_by_role("button", name="Train", exact=True).click()
        expect(page.locator("#stage")).to_contain_text(re.compile("Descending|Summarising|Reading"))
        page.get_by_role("button", name="Cancel", exact=True).click()
        expect(page.locator("#start .error")).to_contain_text(re.compile("cancelled", re.I))
        assert server.get("/models/bad").status_code == 404


def test_tokens_are_asked_for_when_needed_and_travel_only_in_a_header(browser, tmp_path):
    for _ in range(2):
        linserve.train(DATA / "houses.csv", target="price", name="houses", store=tmp_path)
    tokens = {"admin_token": "admin-secret", "read_token": "read-secret"}
    with Server(tmp_path, access_log=True, **tokens) as server, tab(browser) as page:
        page.goto(f"{server.url}/console/models/houses")
        enter(page, "wrong")
        expect(page.locator("dialog .error")).to_have_text("That token is wrong.")
        enter(page, "read-secret")
        expect(page.locator("#withheld")).to_be_visible()
        expect(page.locator("#plot-residuals")).to_have_count(0)
        follow(ready(page), "Try it")
        assert prediction(page) == approx(run_curl(page, LINSERVE_READ_TOKEN="read-secret")["predictions"][0], abs=0.01)
        assert "secret" not in page.content()

        follow(page, "Versions")
        page.get_by_role("button", name="Roll back").click()
        enter(page, "read-secret")
        expect(page.locator("dialog .error")).to_contain_text("does not allow this")
        enter(page, "admin-secret")
        expect(page.locator("h1")).to_have_text("houses version 1 live")
        follow(ready(page), "Report")
        expect(page.locator("#plot-residuals svg")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download report").click()
        assert "plot-residuals" in download.value.path().read_text("utf-8")

        follow(page, "Forget token", "button")
        expect(page.locator("#locked")).to_be_visible()
        assert [re.search(r"status of (\d+)", said)[1] for said in page.complaints] == ["401", "403"]
        assert page.context.cookies() == []
        assert "secret" not in server.log + " ".join(request.url for request in page.requests)
