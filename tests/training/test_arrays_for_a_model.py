"""Further rows for a model that was trained on named columns: as X and y, or short of a column."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

import linserve
from linserve.errors import Invalid

RNG = np.random.default_rng(0)
HOMES = pd.DataFrame({"area": RNG.normal(90, 9, 30), "city": ["Lyon", "Nice"] * 15, "price": RNG.normal(99, 9, 30)})
OLD, NEW = HOMES[:20], HOMES[20:]
INPUTS = NEW[["area", "city"]]


@pytest.mark.parametrize(
    "X", [INPUTS.to_numpy().tolist(), INPUTS[["city", "area"]], pl.DataFrame(INPUTS.to_dict("list"))]
)
def test_they_measure_and_extend_it_as_the_same_table_would(X, tmp_path):
    model = linserve.train(OLD, target="price", store=tmp_path)
    assert linserve.evaluate(model, X=X, y=NEW["price"]) == pytest.approx(linserve.evaluate(model, NEW))
    extended = linserve.train(X=X, y=list(NEW["price"]), store=tmp_path, append=True)
    assert extended.predict(HOMES) == pytest.approx(linserve.train(HOMES, target="price").predict(HOMES))


def test_another_width_is_refused_unless_the_model_was_trained_on_it():
    X, y = np.column_stack([np.ones(30), HOMES["area"]]), HOMES["price"]
    with pytest.raises(Invalid, match="2 columns, but the model takes 1"):
        linserve.evaluate(linserve.train(HOMES, target="price", features="area"), X=X, y=y)
    model = linserve.train(X=X, y=y)
    assert linserve.evaluate(model, X=X, y=y)["rmse"] == pytest.approx(model.card.metrics.train["rmse"])


def test_a_table_that_lacks_an_input_has_one_code_whatever_it_is_for(tmp_path):
    model, short = linserve.train(OLD, target="price", store=tmp_path), NEW[["area", "price"]]
    for use in (model.predict, partial(linserve.evaluate, model), partial(linserve.train, store=tmp_path, append=True)):
        with pytest.raises(Invalid) as refusal:
            use(short)
        assert (refusal.value.code, refusal.value.column) == ("missing_column", "city")
