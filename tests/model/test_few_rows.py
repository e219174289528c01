"""A few rows are scored in plain floats, and many through numpy. Both must give the same answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import linserve
from linserve.errors import Invalid
from linserve.model.prediction import predict
from linserve.model.scoring import one_row
from linserve.model.scoring.linear import FEW_ROWS, LinearMap
from linserve.terms.inputs import UNSEEN

ROWS = 400
TERMS = ["curve(x)", "curve(x):curve(z)", "curve(x):shop", "shop:weekday(day)", "season(day)", "curve(x):z", "log(w)"]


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


@pytest.mark.parametrize("outputs", [1, 3])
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
