"""A formula gives the model that statsmodels fits to it, or a refusal."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import linserve
from linserve.errors import Invalid
from linserve.options.r_formula import formula_options

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.uniform(1, 5, (80, 4)), columns=["y", "a", "b", "x-ray (mm)"]).assign(zone=np.arange(80) % 3)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ a + b",
        "y~a*b",
        "y ~ a * C(zone)",
        "y ~ a + a:C(zone)",
        "y ~ -1 + a",
        "y ~ 0 + C(zone)",
        "y ~ 1 + np.log(a) + I(b ** 2) + I(np.log(a)**3)",
        "y ~ Q('x-ray (mm)') * a",
    ],
)
def test_it_fits_what_statsmodels_fits(formula):
    assert linserve.train(formula, TABLE).predict(TABLE) == approx(smf.ols(formula, TABLE).fit().fittedvalues)


def test_every_way_of_passing_it():
    models = (
        linserve.train("y ~ a + `x-ray (mm)`", data=TABLE),
        linserve.train(formula="y ~ . - b - zone", data=TABLE),
        linserve.train(data=TABLE, target="y", exclude=["b", "zone"]),
    )
    assert {tuple(column.name for column in model.card.inputs) for model in models} == {("a", "x-ray (mm)")}


@pytest.mark.parametrize(
    "right",
    [
        "",
        "1",
        "a +",
        "(a + b)**2",
        "a*b - a:b",
        "a + b - b",
        "I(a + b)",
        "a**2",
        "a^2",
        "a / b",
        "a + (1|zone)",
        "a ~ b",
    ],
)
def test_what_would_mean_something_else_is_refused(right):
    with pytest.raises(Invalid, match="formula"):
        linserve.train(f"y ~ {right}", TABLE)


@pytest.mark.parametrize(
    ("arguments", "options", "advice"),
    [
        (("y ~ a", TABLE), {"target": "b"}, "formula already sets target"),
        ((TABLE[["a"]], TABLE.y), {}, "X= and y="),
        (("y ~ a", TABLE), {"family": "poisson"}, "Use algorithm"),
        (("y ~ a", TABLE), {"cov_type": "HC3"}, "Use std_errors"),
        (("y ~ a", TABLE), {"weights": TABLE.b}, "name of a column"),
    ],
)
def test_a_habit_from_statsmodels_gets_advice(arguments, options, advice):
    with pytest.raises(Invalid, match=advice):
        linserve.train(*arguments, **options)


@given(st.lists(st.sampled_from([*"ab01.+-*:^()`~ \0", "C(", "I(", "Q('", "')", "offset(log("])).map("".join))
def test_any_text_is_translated_or_refused(right):
    with suppress(Invalid):
        assert all(formula_options(f"y ~ {right}")["features"])


@given(st.text(min_size=1).filter(lambda name: name.strip() and not {"`", "\0"} & set(name)))
def test_any_name_can_be_quoted(name):
    assert formula_options(f"`{name}` ~ `{name}`") == {"target": name.strip(), "features": [name.strip()]}
