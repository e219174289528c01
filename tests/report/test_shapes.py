"""How a model with curves reads: its shapes, sentences, plots and table, and the advice to try curves."""

from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

import linserve
from linserve.cli import main
from linserve.report import make_report
from linserve.report.shapes import shapes_of
from linserve.report.text.advice import curves_advice
from linserve.report.text.shape_sentences import shape_sentence
from linserve.server.console.comparison import compared
from linserve.server.models.example import example_row
from tests.report.reading import Page

HOSTILE = "<script>alert(1)</script>"
ROWS = 900
rng = np.random.default_rng(0)
HILL, LINE, IDLE = rng.uniform(0, 10, (3, ROWS))
SHOP, NOISE = rng.integers(0, 3, ROWS), rng.normal(size=ROWS)
TABLE = {"hill": HILL, "line": LINE, "idle": IDLE, "shop": np.array([HOSTILE, "b", "c"])[SHOP]}
Y = -((HILL - 4) ** 2) - 2 * LINE + 5 * SHOP + (SHOP == 2) * (LINE - 5) + NOISE


@cache
def curved():
    return linserve.train(TABLE | {"y": Y}, target="y", curves=True)


def test_shapes_are_named_and_said_as_they_were_made():
    shapes = {shape.name: shape for shape in shapes_of(curved())}
    words = [shapes[name].words for name in ("hill", "line", "shop", "idle", "line × shop")]
    assert words == ["rises, then falls", "straight, falling", "3 levels", "no clear effect", "interaction"]
    hill = shapes["hill"]
    assert hill.scales[0].positions[hill.turns[1]] == pytest.approx(4, abs=0.5)
    assert "highest for c, and lower by" in shape_sentence(curved().card, shapes["shop"]).striptags()


def test_a_drawn_curve_is_the_inputs_contribution():
    model = linserve.train(TABLE | {"y": Y}, target="y", curves=True, pairs=0)
    hill = shapes_of(model)[0]
    rows = [{"hill": x, "line": 1, "idle": 1, "shop": "b"} for x in hill.scales[0].positions]
    np.testing.assert_allclose(hill.heights, model.explain(rows).contributions["hill"], atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("show_rows", [True, False])
def test_the_report_draws_each_term_and_has_no_equation(show_rows):
    report = make_report(curved(), show_rows)
    assert {"effect-1.svg", "effect-4.svg", "pair-1.svg"} <= set(report.files)
    assert "As hill goes from" in Page(report.page()).text
    assert 'id="equation"' not in report.body
    assert 'id="advice"' not in report.body
    assert HOSTILE not in report.page()


DAYS = np.datetime64("2023-01-01T00") + rng.integers(0, 24 * 900, ROWS)
GAPS = np.where(IDLE > 8, np.nan, HILL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"y": np.digitize(Y, np.quantile(Y, [0.3, 0.6])).astype(str)}, {"curves": True, "algorithm": "logistic"}),
        ({"y": np.median(Y) < Y, "hill": GAPS, "idle": IDLE > 5}, {"curves": True, "missing": "impute"}),
        ({"y": rng.poisson(np.exp(Y / 20) * LINE + 0.1), "day": DAYS}, {"curves": True, "algorithm": "poisson"}),
        ({"y": Y}, {"features": ["curve(hill)", "line", "curve(hill):idle", "curve(line):shop"]}),
        ({"y": Y}, {"curves": True, "decreasing": ["line"]}),
        ({"y": NOISE, "hill": 1e15 + HILL.round()}, {"curves": True}),
        ({"y": Y}, {"curves": True, "features": ["hill"]}),
    ],
)
def test_every_kind_of_curved_model_is_shown(tmp_path, columns, options):
    model = linserve.train(TABLE | columns, target="y", store=tmp_path, **options)
    report = make_report(model)
    assert " nan" not in Page(report.page()).text
    assert any(name.startswith("effect-") for name in report.files) == any(s.scales for s in shapes_of(model))
    assert CliRunner().invoke(main, ["show", "default", "--store", tmp_path], catch_exceptions=False).exit_code == 0


def test_the_command_lists_shapes_for_curves_and_advises_them_for_lines(tmp_path):
    linserve.Store(tmp_path).save(curved(), name="curved")
    linserve.train(TABLE | {"y": Y}, target="y", name="straight", store=tmp_path)
    curves, lines = (CliRunner().invoke(main, ["show", name, "--store", tmp_path]) for name in ("curved", "straight"))
    assert "rises, then falls" in curves.stdout
    assert "estimate" not in curves.stdout
    assert "--curves" in lines.stderr
    assert "--curves" not in curves.stderr


@pytest.mark.parametrize("y", [NOISE, HILL - LINE + SHOP + NOISE], ids=["noise", "linear"])
def test_curves_are_not_advised_in_vain(y):
    assert curves_advice(linserve.train(TABLE | {"y": y}, target="y")) is None


def test_side_by_side_has_importances_for_curves_and_coefficients_for_lines():
    sections = compared([curved(), linserve.train(TABLE | {"y": Y}, target="y")])
    (name, (curves, lines)), *_ = sections["Importance and shape"]
    assert (name, curves.partition(", ")[2], lines) == ("hill", "rises, then falls", "–")
    assert {row.cells[0] for row in sections["Coefficients"]} == {"–"}


def test_the_example_row_has_a_curves_mean():
    assert example_row(curved())["hill"] == pytest.approx(HILL.mean(), abs=0.01)


def test_the_example_row_lies_among_the_training_rows_when_an_input_has_no_plain_term():
    table = {"area": [50, 200, 100, 100], "sold": ["2019-03-01", "2021-05-09", "2020-02-02", "2020-09-09"]}
    model = linserve.train(table | {"y": [1, 5, 2, 4]}, target="y", features="log(area),year(sold)")
    assert example_row(model) == {"area": 100, "sold": "2020-07-02"}
