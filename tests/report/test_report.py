import base64
import hashlib
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner

import linserve
from linserve.cli import main
from linserve.model.card import INTERCEPT, Coefficient
from linserve.report import content_policy, make_report
from linserve.report.effects import Effects
from linserve.terms.inputs import Input
from tests.report.reading import Page
from tests.support.handmade import make_model, numeric_inputs

DATA = Path(__file__).parents[2] / "models" / "data"
FIT = ["actual-predicted", "by-row", "residuals", "qq"]
HOSTILE = "<script>alert(1)</script>"
rng = np.random.default_rng(0)
X, Z = rng.uniform(1, 9, (2, 120))
NOISE = rng.normal(size=120)


@cache
def awkward_report():
    rng = np.random.default_rng(1)
    table = {
        HOSTILE: X,
        "$ per $m^2_": Z,
        "_面积\x07": X * Z,
        "城市": rng.choice(["北京", '"><img src=x>'], 120),
        "<i>房价</i>": 3 * X - Z + NOISE,
    }
    return make_report(linserve.train(table, target="<i>房价</i>", algorithm="ridge"))


@pytest.mark.parametrize(
    ("data", "options", "plots", "words"),
    [
        ("houses.csv", {"target": "price", "features": ["area"]}, ["fit", *FIT], "95% prediction interval"),
        ("assay.csv", {"target": "new", "algorithm": "deming"}, ["fit", *FIT], "identity"),
        ("houses.csv", {"target": "price", "solver": "gradient"}, [*FIT, "coefficients", "loss"], "Descent converged"),
        ("churn.csv", {"target": "left"}, ["roc", "calibration", "confusion", "coefficients"], "Test rows by actual"),
    ],
)
def test_each_kind_of_model_gets_the_plots_that_suit_it(data, options, plots, words):
    page = Page(make_report(linserve.train(DATA / data, **options)).page())
    assert page.plots == plots
    assert words in page.text


def test_a_penalised_fit_shows_how_alpha_was_chosen():
    assert Page(awkward_report().page()).plots[-2:] == ["validation", "path"]


def test_users_text_is_text_in_the_page_and_in_the_plots():
    report = awkward_report()
    page = Page(report.page())
    assert not page.tags & {"script", "img", "i"}
    assert HOSTILE in page.text
    labels = {name: list(ElementTree.fromstring(svg).itertext()) for name, svg in report.files.items()}
    assert {"$ per $m^2_", "_面积\ufffd", "城市=北京", "change in <i>房价</i>"} <= set(labels["coefficients.svg"])
    assert "_面积\ufffd" in labels["path.svg"]


def test_the_page_needs_only_what_its_policy_allows():
    html = awkward_report().page()
    page = Page(html)
    digest = base64.b64encode(hashlib.sha256(re.search("<style>(.*)</style>", html, re.S)[1].encode()).digest())
    assert f"'sha256-{digest.decode()}'" in content_policy()
    assert [tag for tag, _ in page.elements].count("style") == 1
    assert not any("style" in attributes or "src" in attributes for _, attributes in page.elements)
    links = {attributes["href"] for _, attributes in page.elements if "href" in attributes} - {"data:,"}
    assert links
    assert links | set(re.findall(r"url\((.*?)\)", html)) <= {f"#{name}" for name in page.ids}
    assert len(page.ids) == len(set(page.ids))


def test_plots_follow_the_theme_in_the_page_and_have_plain_colours_as_files():
    report = awkward_report()
    assert not re.search(r'(fill|stroke)="#', report.body)
    assert not any("var(" in svg for svg in report.files.values())


def test_every_sampled_row_is_a_point_and_test_rows_are_told_apart():
    model = linserve.train(DATA / "line.csv", target="y", test_data=DATA / "line-test.csv")
    svg = ElementTree.fromstring(make_report(model).files["fit.svg"])
    groups = [group for group in svg.iter() if len(group) > 1 and all(child.tag.endswith("use") for child in group)]
    assert [len(group) for group in groups] == [model.card.rows.used, model.card.rows.test]
    assert len({group.get("fill") for group in groups}) == len({group[0].get("href") for group in groups}) == 2


def test_without_rows_nothing_on_the_page_depends_on_their_order_or_outcomes():
    model = linserve.train(DATA / "churn.csv", target="left")
    sample = model.sample
    columns = {name: cells[::-1] for name, cells in sample.columns.items()}
    other = replace(model, sample=replace(sample, columns=columns, target=1 - sample.target, scores=-sample.scores))
    html = make_report(model, show_rows=False).page()
    assert Page(html).plots == ["confusion", "coefficients"]
    assert "only an admin may see them" in Page(html).text
    assert make_report(other, show_rows=False).page() == html


def test_three_classes_are_measured_against_a_reference_class_that_has_no_rows():
    y = np.array(["low", "mid", "top"])[np.digitize(X + 2 * NOISE, [4, 6])]
    text = Page(make_report(linserve.train({"x": X, "y": y}, target="y"), show_rows=False).page()).text
    assert "low is the reference class" in text
    assert re.findall(r"log-odds of (\w+) against low =", text) == ["mid", "top"]
    assert "interval The log-odds of mid against low (intercept) −" in text
    assert "Each extra unit of x multiplies the odds of top against low by" in text


def test_sampled_rows_that_the_fit_dropped_are_left_out():
    model = linserve.train({"x": X, "z": Z, "y": X + Z + NOISE}, target="y")
    columns = {"x": np.where(np.arange(120) < 20, np.nan, X), "z": Z}
    effects = Effects(replace(model, sample=replace(model.sample, columns=columns)))
    assert len(effects.sample.row) == 100
    assert effects.deviation("x") == pytest.approx(X[20:].std())


def test_the_effects_plot_tells_long_terms_apart():
    rng = np.random.default_rng(1)
    columns = {f"customer_satisfaction_survey_of_spring_question_{n}_mean_score_over_all_visits": n for n in range(15)}
    table = dict(zip(columns, rng.normal(size=(15, 120)), strict=True)) | {"y": NOISE}
    svg = make_report(linserve.train(table, target="y"), show_rows=False).files["coefficients.svg"]
    numbers = re.findall(r"_(\d+)_mean", " ".join(ElementTree.fromstring(svg).itertext()))
    assert sorted(map(int, numbers)) == list(range(15))


def without_sample(inputs, classes=None):
    model = make_model(inputs, classes=classes)
    encoding, parameters = model.predictor.encoding, model.parameters
    terms = [INTERCEPT, *(label for term in encoding.terms for label in encoding.labels(term))]
    columns = np.vstack([parameters.intercept, parameters.weights]).T.tolist()
    labels = [{"label": label} for label in classes] if classes else [{}]
    listed = zip(labels, columns, strict=True)
    return model.with_card(
        coefficients=[Coefficient(*pair, **label) for label, row in listed for pair in zip(terms, row, strict=True)]
    )


def test_a_model_without_a_sample_still_has_a_report():
    page = Page(make_report(without_sample(numeric_inputs(3))).page())
    assert page.plots == ["coefficients"]
    assert "not trained here" in page.text
    assert "cannot be compared" in page.text


@pytest.mark.slow
def test_the_largest_model_gives_a_small_page():
    shop = Input("shop", "category", tuple(f"shop {n:04}" for n in range(1000)))
    html = make_report(without_sample([*numeric_inputs(4000), shop], classes=list(range(20)))).page()
    assert len(html) < 200_000
    assert "of 100,020" in Page(html).text
    assert "These terms alone do not give a prediction" in Page(html).text


AWKWARD_FITS = {
    "two rows": ({"x": [1, 2], "y": [3, 5]}, {}),
    "constant target": ({"x": X, "y": np.full(120, 7.5)}, {}),
    "huge and tiny": ({"x": X * 1e-120, "z": Z + 1.7e9, "y": (X + NOISE) * 1e100}, {}),
    "gaps": ({"x": np.where(Z > 5, None, X).tolist(), "y": X + NOISE}, {"features": ["log(x)", "x^2"]}),
    "far dates": (
        {"x": ["0001-01-01", "2020-05-01", "2021-05-01", "9999-12-31"], "y": [1.5, 2, 4, 3]},
        {"missing_values": "x=none"},
    ),
    "dates": ({"x": ["2020-05-01", "2020-05-02"] * 3, "y": NOISE[:6]}, {}),
    "many levels": ({"x": [f"kind {n % 30}" if n % 7 else "" for n in range(120)], "y": NOISE}, {}),
    "all shrunk": ({"x": X, "z": Z, "y": NOISE}, {"algorithm": "lasso", "alpha": 100}),
    "weights, no intercept": ({"x": X, "w": Z, "y": X + NOISE}, {"weights": "w", "intercept": 0}),
    "one epoch": ({"x": X, "y": X + NOISE}, {"solver": "gradient", "epochs": 1}),
    "separated": ({"x": X, "y": X > 5}, {}),
    "one positive": ({"x": X, "y": np.arange(120) == 3}, {}),
    "many classes": ({"x": X, "y": (X + NOISE).round()}, {"algorithm": "logistic", "alpha": "auto", "test_size": 0}),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", AWKWARD_FITS)
def test_awkward_fits_draw_without_a_warning_or_a_stray_figure(case):
    table, options = AWKWARD_FITS[case]
    report = make_report(linserve.train(table, target="y", **options))
    assert report.files
    assert not re.search(r"\b(nan|inf|None|UNSET)\b", report.body)


def test_the_command_writes_the_page_and_the_plots(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    linserve.train(DATA / "houses.csv", target="price", name="houses", store="store")

    def run(*arguments):
        return CliRunner().invoke(main, ["report", *arguments, "--store", "store"])

    written = json.loads(run("houses", "--plots", "out/plots", "--json").stdout)
    assert written == {"report": "houses.html", "plots": [f"out/plots/{name}.svg" for name in (*FIT, "coefficients")]}
    assert Page(Path("houses.html").read_text("utf-8")).plots == [*FIT, "coefficients"]
    assert "Residuals" in ElementTree.parse("out/plots/residuals.svg").getroot().itertext()
    assert Page(run("houses@1", "-o", "-", "--no-rows").stdout).plots == ["coefficients"]
    for refused, words in ((run("hoses"), "Did you mean"), (run("houses", "--no-rows", "-o", "out"), "Cannot write")):
        assert refused.exit_code == 2
        assert words in refused.stderr
