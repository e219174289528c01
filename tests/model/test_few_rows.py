"""A few rows are scored in plain floats, and many through numpy. Both must give the same answers."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linserve
from linserve.errors import Invalid
from linserve.model.prediction import predict
from linserve.model.scoring import one_row
from linserve.model.scoring.linear import FEW_ROWS, LinearMap
from linserve.terms.inputs import UNSEEN

ROWS = 800
TERMS = ["curve(x)", "curve(x):curve(z)", "curve(x):shop", "shop:weekday(day)", "season(day)", "curve(x):z", "log(w)"]
TERMS += ["w^2:log(z)", "curve(w):shop:curve(z)"]


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    table = {name: random.uniform(1, 9, ROWS) for name in ("x", "z", "w", "y")}
    table["x"][::9] = table["z"][::7] = np.nan
    table["shop"] = random.choice(["a", "b", "c"], ROWS)
    table["day"] = np.datetime64("2024-01-01") + random.integers(0, 700, ROWS)
    return linserve.train(table, target="y", features=TERMS, missing="impute", test_size=0)


def cells_for(model):
    """With gaps, an unseen level and values beyond the knots."""
    columns = {name: cells.copy() for name, cells in model.sample.columns.items()}
    columns["x"][1:4], columns["shop"][2::11] = (-50, 1e9, 9), UNSEEN
    return np.column_stack([columns[column.name] for column in model.card.inputs])[:120]


@pytest.mark.parametrize("outputs", [0, 1, 3])
@pytest.mark.parametrize("most_listed", [0, one_row.MOST_LISTED])
@pytest.mark.parametrize("rows", [1, FEW_ROWS])
def test_a_few_rows_score_as_they_do_among_many(model, monkeypatch, outputs, most_listed, rows):
    monkeypatch.setattr(one_row, "MOST_LISTED", most_listed)
    encoding, cells = model.predictor.encoding, cells_for(model)
    weights = np.random.default_rng(1).normal(size=(encoding.width, outputs))
    linear = LinearMap(encoding, weights, np.ones(outputs), model.parameters.shares)
    expected = linear(cells)
    assert np.isfinite(expected).all()
    monkeypatch.delattr(LinearMap, "_effects")
    assert_allclose(np.vstack([linear(cells[at : at + rows]) for at in range(0, 120, rows)]), expected, atol=1e-12)


@pytest.mark.parametrize(("name", "value", "code"), [("x", np.inf, "not_finite"), ("w", -1, "out_of_domain")])
def test_a_bad_cell_among_a_few_rows_is_refused(model, name, value, code):
    cells = cells_for(model)[:3]
    cells[1, model.predictor.encoding.position[name]] = value
    with pytest.raises(Invalid) as refused:
        predict(model, cells)
    assert (refused.value.code, refused.value.row, refused.value.column) == (code, 1, name)


def test_a_curve_and_its_pairs_may_have_knots_of_their_own():
    random = np.random.default_rng(2)
    x, z = random.lognormal(size=(2, 3000))
    table = {"x": x, "z": z, "y": np.sin(x) + np.tanh(x - 1) * np.tanh(z - 1) + random.normal(0, 0.05, 3000)}
    model = linserve.train(table, target="y", curves=True, test_size=0)
    knots = {basis.knots for term in model.parameters.terms for basis in term.bases if basis.input == "x"}
    assert len(knots) > 1
    edges = [np.nextafter(knot, side) for own in knots for knot in own for side in (-np.inf, knot, np.inf)]
    cells = np.column_stack([[-1e300, *edges, 1e300], random.lognormal(size=len(edges) + 2)])
    linear = model.predictor.linear
    assert_allclose(np.vstack([linear(row[None]) for row in cells]), linear(cells), atol=1e-12)


def test_no_stored_text_or_figure_reaches_the_compiled_source(model):
    code = model.predictor.linear._of_row_with_gaps.__code__
    assert all(re.fullmatch(r"[ckv]\d+|score|row|int|bisect_right", name) for name in code.co_names + code.co_varnames)
    assert all(type(constant) is int for constant in code.co_consts if constant is not None)
