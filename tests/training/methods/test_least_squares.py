"""Least squares against statsmodels, whose formulas and statistics follow R's, and against exact arithmetic."""

import re
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx

import linserve
from tests.support.problems import by_term, figures, mixed_table, note_codes, with_gaps


def our_name(term):
    term = re.sub(r"\[(?:T\.)?(\w+)\]", r"=\1", term)
    return term.replace("Intercept", "(intercept)").replace("np.", "").replace("I(a ** 2)", "a^2")


def assert_agrees(model, reference):
    intervals = reference.conf_int(1 - model.card.options["confidence"])
    expected = {
        "estimate": reference.params,
        "std_error": reference.bse,
        "statistic": reference.tvalues,
        "p_value": reference.pvalues,
        "low": intervals[0],
        "high": intervals[1],
    }
    for field, values in expected.items():
        assert by_term(model, field) == approx(values.rename(our_name).to_dict(), rel=1e-7, abs=1e-300)
    train = model.card.metrics.train
    assert train["r2"] == approx(reference.rsquared)
    assert train["adjusted_r2"] == approx(reference.rsquared_adj)
    assert train["residual_std"] == approx(reference.scale**0.5)
    assert train["f_statistic"] == approx(reference.fvalue)
    # R counts the residual variance as a parameter, and statsmodels does not.
    assert train["aic"] == approx(reference.aic + 2)


@pytest.mark.parametrize("rows", [150, 30_000])
@pytest.mark.parametrize(
    ("features", "formula"),
    [
        ("a,b,c", "a + b + c"),
        ("a,city,kind", "a + city + kind"),
        ("a,a^2,log(b)", "a + I(a ** 2) + np.log(b)"),
        ("a*b", "a * b"),
        ("a*kind", "a * kind"),
        ("a:kind", "a:kind"),
        ("city*kind,b", "city * kind + b"),
    ],
)
def test_coefficients_and_statistics_match_statsmodels(features, formula, rows):
    frame = mixed_table(1, rows)
    model = linserve.train(frame, target="y", features=features, confidence=0.9)
    assert_agrees(model, smf.ols(f"y ~ {formula}", frame).fit())


@pytest.mark.parametrize("rows", [200, pytest.param(200_000, marks=pytest.mark.slow)])
def test_weights_match_weighted_least_squares(rows):
    frame = mixed_table(2, rows)
    model = linserve.train(frame, target="y", features="a,b,c,city,kind", weights="w")
    assert_agrees(model, smf.wls("y ~ a + b + c + city + kind", frame, weights=frame.w).fit())


def test_no_intercept_has_the_uncentred_r2():
    frame = mixed_table(3)
    assert_agrees(linserve.train(frame, target="y", features="a,b", intercept=0), smf.ols("y ~ 0 + a + b", frame).fit())


def test_without_an_intercept_the_first_category_keeps_every_level():
    frame = mixed_table(3)
    model = linserve.train(frame, target="y", features="city,kind", intercept=0)
    assert by_term(model) == approx(smf.ols("y ~ 0 + city + kind", frame).fit().params.rename(our_name).to_dict())


def test_a_fixed_intercept_is_an_offset():
    frame = mixed_table(4)
    model = linserve.train(frame, target="y", features="a,b", intercept=3)
    reference = smf.ols("I(y - 3) ~ 0 + a + b", frame).fit()
    assert figures(model) == approx([3, *reference.params])
    assert figures(model, "std_error")[1:] == approx(reference.bse.to_numpy())
    assert model.card.coefficients[0].std_error is None


def test_prediction_intervals_match_statsmodels_on_timestamps():
    frame = mixed_table(5)
    reference = smf.ols("y ~ a + city", frame).fit().get_prediction(frame[:5]).conf_int(obs=True, alpha=0.05)
    frame["a"] = frame.a * 1e6 + 1.7e12
    model = linserve.train(frame, target="y", features="a,city")
    assert model.interval(frame[:5], 0.95) == approx(reference)


@pytest.mark.parametrize("features", ["a,b,city", "a,a^2,log(b),city", "a*b,a:kind"])
def test_imputing_equals_filling_by_hand(features):
    frame = with_gaps(mixed_table(6), ["a", "b", "city"], 0.2)
    filled = frame.fillna({"a": frame.a.mean(), "b": frame.b.mean(), "city": "zzz"})
    filled[["gap_a", "gap_b"]] = frame[["a", "b"]].isna().astype(float)
    model = linserve.train(frame, target="y", features=features)
    by_hand = linserve.train(filled, target="y", features=f"{features},gap_a,gap_b")
    assert model.card.rows.used == len(frame)
    assert figures(model) == approx(figures(by_hand), rel=1e-8)
    assert figures(model, "std_error") == approx(figures(by_hand, "std_error"), rel=1e-8)
    assert model.predict(frame) == approx(by_hand.predict(filled))


def exact_solution(X, y):
    """The normal equations in rational arithmetic."""
    rows = [[Fraction(1), *map(Fraction, row), Fraction(value)] for row, value in zip(X.tolist(), y, strict=True)]
    size = len(rows[0]) - 1
    system = [[sum(row[i] * row[j] for row in rows) for j in range(size + 1)] for i in range(size)]
    for i in range(size):
        system[i] = [value / system[i][i] for value in system[i]]
        for k in set(range(size)) - {i}:
            system[k] = [a - system[k][i] * b for a, b in zip(system[k], system[i], strict=True)]
    return [float(row[-1]) for row in system]


@pytest.mark.parametrize("copies", [1, 5_000])
def test_nearly_collinear_columns_keep_their_digits(copies):
    """Repeated, the table is large enough to start from cross-products, which would lose every digit."""
    rng = np.random.default_rng(0)
    x = rng.uniform(5, 9, 60)
    X, y = np.column_stack([x**k for k in range(1, 8)]), np.sin(x) + rng.normal(0, 0.01, 60)
    model = linserve.train(X=np.tile(X, (copies, 1)), y=np.tile(y, copies))
    assert figures(model) == approx(exact_solution(X, y), rel=1e-6)


@pytest.mark.parametrize("rows", [30, 400_000])
def test_a_redundant_term_is_zero_and_its_note_names_what_it_duplicates(rows):
    frame = mixed_table(7, rows).assign(total=lambda f: f.a + f.b + 1e9)
    model = linserve.train(frame, target="y", features="a,b,total,c")
    plain = linserve.train(frame, target="y", features="a,b,c")
    assert by_term(model) == approx(by_term(plain) | {"total": 0})
    assert by_term(model, "std_error") == approx(by_term(plain, "std_error") | {"total": None})
    (note,) = model.card.notes
    assert "'total' is determined by 'a', 'b'," in note.message


def test_nested_categories_with_many_levels_match_their_group_means():
    rng = np.random.default_rng(0)
    town = rng.integers(0, 300, 20_000)
    frame = pd.DataFrame({"region": [f"r{t // 10}" for t in town], "town": [f"t{t}" for t in town]})
    frame["y"] = np.sin(town) + rng.normal(size=len(town))
    model = linserve.train(frame, target="y")
    assert model.predict(frame) == approx(frame.groupby("town").y.transform("mean").to_numpy(), abs=1e-9)
    (note,) = model.card.notes
    assert (note.code, note.column) == ("redundant_term", "town")
    assert note.message.startswith("29 terms are redundant")


def test_a_named_constant_is_redundant():
    model = linserve.train(mixed_table(8).assign(fee=19.99), target="y", features="fee,a")
    assert by_term(model)["fee"] == 0
    assert "constant" in model.card.notes[0].message


def test_as_many_coefficients_as_rows_gives_a_line_without_statistics():
    model = linserve.train(X=[[1], [3]], y=[3, 7])
    assert figures(model) == approx([1, 2])
    assert model.card.metrics.train["residual_std"] is None
    assert note_codes(model) == ["exact_fit"]
