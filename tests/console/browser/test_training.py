"""The Train page on its second use: retraining, next month's file, and jobs that outlast the page."""

import io

import openpyxl
import pytest
from playwright.sync_api import expect

from linserve.options import Options, fields_of
from linserve.server.console.form import ELSEWHERE
from tests.console.browser.steps import choose, drop, follow, open_options, sales, table, visit
from tests.support.server import eventually

pytestmark = pytest.mark.external

ENDLESS = {"solver": "gradient", "learning_rate": 1e-9, "epochs": 10**9}
# Between them, these give every inherited option a value that is not its default.
RECIPES = {
    "read": {
        "features": ["log(area)", "rooms", "town"],
        "categorical": ["rooms"],
        "algorithm": "elastic_net",
        "alpha": "auto",
        "l1_ratio": 0.25,
        "folds": 3,
        "scale": "minmax",
        "weights": "weight",
        "missing": "impute",
        "test_size": 0.25,
        "seed": 7,
        "missing_values": ["-200", "n.a."],
        "separator": ",",
        "decimal": ".",
        "encoding": "latin-1",
        "date_format": "%d/%m/%Y",
        "time_format": ["mm:ss"],
        "century_start": 1930,
        "percent": "fraction",
        "header": 1,
        "totals": "keep",
    },
    "descent": {
        "exclude": ["weight"],
        "intercept": 10,
        "solver": "gradient",
        "learning_rate": 0.01,
        "epochs": 20,
        "batch_size": 16,
        "shuffle": False,
        "initial": [0.5, 0, 1, 0],
        "log_every": 5,
    },
    "rates": {"algorithm": "poisson", "exposure": "weight", "order_by": "area", "std_errors": "hc1"},
    "curves": {"curves": True, "pairs": 0, "increasing": ["area"], "decreasing": ["weight"], "group_by": "rooms"},
    "upper": {"target": "log(price)", "algorithm": "quantile", "quantile": 0.8},
    "tweedie": {"algorithm": "tweedie", "power": 1.2},
    "classes": {"target": "town", "exclude": ["price"], "positive": "Ax", "threshold": 0.4},
    "deming": {"features": ["area"], "algorithm": "deming", "variance_ratio": 2, "confidence": 0.9, "sheet": "Sales"},
}


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, columns in sheets.items():
        sheet = book.create_sheet(name)
        for row in (list(columns), *zip(*columns.values(), strict=True)):
            sheet.append(row)
    book.save(content)
    return {"name": "book.xlsx", "mimeType": "application/octet-stream", "buffer": content.getvalue()}


def start(page, name, file, target="price"):
    choose(visit(page, "/console/train"), file)
    page.get_by_label("Model name").fill(name)
    page.get_by_label(f"Predict {target}").check()


def train(page, server, reference):
    follow(page, "Train", "button")
    return server.get(f"/models/{reference}").json()


def inputs(card):
    return [column["name"] for column in card["inputs"]]


def test_the_recipes_cover_every_inherited_option():
    inherited = {name for name, field in fields_of(Options).items() if field.is_inherited}
    assert {"name", "target"}.union(*RECIPES.values()) == inherited


@pytest.mark.parametrize("name", RECIPES)
def test_a_retrain_carries_every_option_over(page, server, name):
    options, columns = RECIPES[name], sales() | {"weight": [1, 2, 3] * 20}
    file = workbook(Other=sales(1), Sales=columns) if "sheet" in options else table("sales.csv", columns)
    first = server.post("/train", params={"name": name, "target": "price", **options}, data=file["buffer"]).json()
    assert "error" not in first
    choose(visit(page, f"/console/train?name={name}"), file)
    for option in options.keys() - {*ELSEWHERE, "curves"}:
        expect(page.locator("#options-set")).to_contain_text(option)
    second = train(page, server, f"{name}@2")
    assert second["given_options"].keys() >= options.keys()
    for part in ("given_options", "inputs", "coefficients"):
        assert second[part] == first[part]


def test_a_tick_fits_the_logarithm_of_the_target(page, server):
    start(page, "logged", table("sales.csv", sales()))
    page.get_by_label("logarithm").check()
    card = train(page, server, "logged")
    assert (card["target"], card["options"]["target"]) == ("price", "log(price)")


def test_a_retrain_reads_an_ambiguous_file_as_before_and_outlasts_a_wrong_one(page, server):
    def text(*areas):
        lines = [f"{area};{n % 3};{n * n % 7};{2 * n}" for n, area in enumerate(areas)]
        return {"name": "a.csv", "mimeType": "text/csv", "buffer": "\n".join(["area;rooms;x;price", *lines]).encode()}

    areas = [f"{30 + n}.{222 + n * n}" for n in range(20)]
    options = {"name": "marks", "target": "price", "exclude": "x", "seed": 4}
    server.post("/train", params=options, data=text(*areas, "50.5")["buffer"]).raise_for_status()
    choose(visit(page, "/console/train?name=marks"), table("wrong.csv", {"a": [1, 2, 4], "area": [2, 5, 1]}))
    expect(page.locator("tr[data-column*=rooms]")).to_contain_text("the file does not")
    page.locator("#launch").click()
    expect(page.locator("#columns > .error")).to_contain_text("Untick the inputs that the file lacks")
    drop(page, text(*areas))
    expect(page.get_by_label("Predict price")).to_be_checked()
    expect(page.get_by_label("Use x")).not_to_be_checked()
    expect(page.locator("tr[data-column*=area]")).to_contain_text("30.22 to 49.58")
    open_options(page)
    page.get_by_label("seed").fill("")
    page.get_by_label("Use rooms").uncheck()
    card = train(page, server, "marks@2")
    assert card["given_options"] == {"target": "price", "exclude": ["x", "rooms"]}
    assert card["coefficients"][1]["estimate"] == pytest.approx(2, rel=0.05)


def test_ticks_count_beside_features_and_only_one_click_trains(page, server):
    start(page, "ticks", table("sales.csv", sales()))
    open_options(page)
    page.get_by_label("features").fill("log(area)")
    for option in ("features", "encoding", "name"):
        page.locator(f"[name={option}]").press("Enter")
    page.get_by_label("Use area").uncheck()
    page.get_by_label("Use town").uncheck()
    assert not [request for request in page.requests if request.url.endswith("/selection")]
    page.locator("#launch").click()
    expect(page.locator(".field:has([name=features]) .error")).to_contain_text("'area', which is not ticked")
    page.get_by_label("Use area").check()
    with page.expect_navigation():
        page.locator("#launch").evaluate("button => { button.click(); button.click(); }")
    card = server.get("/models/ticks").json()
    assert [coefficient["term"] for coefficient in card["coefficients"][1:]] == ["log(area)", "rooms"]
    assert [job["version"] for job in server.get("/jobs").json()["jobs"] if job["name"] == "ticks"] == [1]


@pytest.mark.parametrize("is_lost", [False, True])
def test_dropped_files_are_stacked_and_sent_again_only_if_the_server_lost_them(page, server, is_lost):
    page.add_init_script(
        """const send = XMLHttpRequest.prototype.send;
        XMLHttpRequest.prototype.send = function (body) {
            localStorage.files = Number(localStorage.files ?? 0) + (body?.getAll?.("data").length ?? 0);
            send.call(this, body);
        };"""
    )
    drop(visit(page, "/console/train"), table(f"stack-{is_lost:d}.csv", sales()), table("feb.csv", sales(1)))
    page.get_by_label("Predict price").check()
    open_options(page)
    page.get_by_label("missing_values").fill("-200")
    with page.expect_response("**/columns") as previewed:
        page.keyboard.press("Enter")
    if is_lost:
        server.delete(previewed.value.url.removeprefix(server.url).removesuffix("/columns")).raise_for_status()
    assert train(page, server, f"stack-{is_lost:d}")["rows"]["read"] == 120
    assert page.evaluate("localStorage.files") == ("4" if is_lost else "2")


def test_many_faulty_columns_can_be_unticked(page, server):
    faulty = {f"bad{n}": ["about 9" if k == 20 + n else k * (n + 3) % 41 for k in range(60)] for n in range(9)}
    start(page, "faults", table("faults.csv", faulty | sales()))
    expect(page.locator("#columns .fault")).to_have_count(9)
    expect(page.locator("#columns .fault").first).to_contain_text("untick it")
    page.get_by_role("button", name="Untick them").click()
    assert inputs(train(page, server, "faults")) == ["area", "rooms", "town"]


def test_a_sheet_can_be_picked_even_when_another_is_refused(page, server):
    start(page, "sheets", workbook(January=sales(), Empty={}, February=sales(1, 70)))
    expect(page.locator("#sheet-picker")).to_have_value("January")
    page.locator("#sheet-picker").select_option("Empty")
    expect(page.locator("#columns .error")).to_be_visible()
    page.locator("#sheet-picker").select_option("February")
    expect(page.locator("#table-size")).to_contain_text("70 rows")
    assert train(page, server, "sheets")["options"]["sheet"] == "February"


def test_a_cancel_that_comes_too_late_says_so(page, server):
    start(page, "late", table("sales.csv", sales()))
    held = []
    page.route("**/jobs/*", lambda route: held.append(route), times=1)
    with page.expect_request("**/jobs/*"):
        page.locator("#launch").click()
    eventually(lambda: server.get("/models/late").ok)
    page.locator("#cancel").click()
    held[0].continue_()
    expect(page.locator("#outcome")).to_contain_text("too late: version 1 was stored, and is live")


def test_jobs_are_listed_and_cancelled_from_another_page_and_outlast_a_lost_connection(page, server):
    body = {"name": "endless", "target": "price", "data": sales(), **ENDLESS}
    job = server.post("/train", json=body, headers={"Prefer": "respond-async"}).json()
    try:
        start(page, "behind", table("sales.csv", sales()))
        page.locator("#launch").click()
        expect(page.locator("#stage")).to_contain_text("Waiting for the jobs before it")
        page.context.set_offline(True)
        expect(page.locator("#offline")).to_be_visible()
        page.context.set_offline(False)
        expect(page.locator("#offline")).to_be_hidden()
        listed = [(each["name"], each["status"]) for each in server.get("/jobs?ended=0").json()["jobs"]]
        assert listed == [("endless", "running"), ("behind", "queued")]
        other = visit(page.context.new_page(), "/")
        other.get_by_role("button", name="Cancel the job for endless").click()
        expect(other.locator("#jobs li", has_text="endless")).to_contain_text("cancelled")
        expect(page.locator("h1")).to_have_text("behind version 1 live")
    finally:
        server.delete(f"/jobs/{job['id']}")


def test_a_refused_value_is_shown_beside_its_option(page, server):
    start(page, "refused", table("sales.csv", sales()))
    open_options(page)
    for name, value in {"test_size": "2", "features": "aera", "date_format": "%Q", "positive": "yes"}.items():
        page.locator(f"[name={name}]").fill(value)
        page.locator(f"[name={name}]").blur()
        page.locator("#launch").click()
        expect(page.locator(f".field:has([name={name}]) .error")).to_be_visible()
        page.locator(f"[name={name}]").fill("")
        page.locator(f"[name={name}]").blur()
