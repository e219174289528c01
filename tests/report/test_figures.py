"""The numbers behind the words and the plots."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.metrics import roc_auc_score

import linserve
from linserve.report.effects import Effects
from linserve.report.equation import equations, sentences
from linserve.report.plots.classes import FEWEST_IN_GROUP, calibration_curve, roc_curve
from linserve.report.wording import figure, shown, width_of

quickly = settings(max_examples=200, derandomize=True, deadline=None, database=None)
rng = np.random.default_rng(0)
A, B, C = rng.uniform(1, 9, (3, 200))
CITY = rng.choice(["Lyon", "Nice", "Paris"], 200)


def words(table, **options):
    return [sentence.striptags() for sentence in sentences(Effects(linserve.train(table, target="y", **options)))]


def test_sentences_state_each_effect_in_the_data_s_units_the_largest_first():
    table = {"a": A, "b": B, "city": CITY, "y": 5 - 2 * A + 30 * np.log2(B) + 0.5 * (CITY == "Nice")}
    assert words(table, features=["a", "log(b)", "city"]) == [
        "Doubling b raises the predicted y by 30.",
        "Each extra unit of a lowers the predicted y by 2.",
        "city being Nice rather than Lyon raises the predicted y by 0.5.",
    ]


def test_an_input_in_several_terms_is_not_given_one_slope():
    said = words({"a": A, "y": A + A**2}, features=["a", "a^2"])
    assert said == ["The effect of a is not one number: it acts through a, a^2."]


def test_a_classifier_speaks_of_odds():
    # The odds of yes are 1 to 1 in Lyon and 3 to 1 in Nice.
    table = {"city": ["Lyon"] * 4 + ["Nice"] * 4, "y": ["no", "no", "yes", "yes", "no", "yes", "yes", "yes"]}
    assert words(table) == ["city being Nice rather than Lyon multiplies the odds that y is yes by 3."]


def test_effects_are_estimates_times_deviations_whatever_the_units():
    y = A + 3 * B + 2 * C * (CITY == "Nice") + rng.normal(size=200)
    features = ["a", "b", "c*city"]
    for unit in (1, 1e6):
        effects = Effects(
            linserve.train({"a": A / unit, "b": B, "c": C, "city": CITY, "y": y}, target="y", features=features)
        )
        expected = {"a": A / unit, "city=Nice": CITY == "Nice", "c:city=Nice": C * (CITY == "Nice")}
        assert [effects.deviation(term) for term in expected] == approx([np.std(x) for x in expected.values()])
        assert [c.term for c in effects.slopes[:3]] == ["b", "c:city=Nice", "a"]


def test_a_long_equation_keeps_its_largest_terms_and_counts_the_rest():
    X = rng.normal(size=(300, 12))
    [equation] = equations(Effects(linserve.train(X=X, y=4 + X @ 2.0 ** np.arange(12))))
    assert [c.term for c in equation.terms] == [f"x{n}" for n in range(5, 13)]
    assert (equation.intercept, equation.more) == (approx(4), 4)


def test_the_area_under_the_curve_is_scikit_learn_s_even_with_ties():
    is_positive = rng.normal(size=200) + A / 3 > 2
    false, true = roc_curve(A.round(), is_positive)
    assert np.trapezoid(true, false) == approx(roc_auc_score(is_positive, A.round()))


def test_calibration_reaches_the_confident_rows_of_a_rare_class():
    stated = np.append(rng.uniform(0, 0.05, 2000), rng.uniform(0.85, 0.95, 4 * FEWEST_IN_GROUP))
    mean, share = calibration_curve(stated, rng.random(len(stated)) < stated)
    assert mean[-1] == approx(0.9, abs=0.02)
    assert share == approx(mean, abs=0.12)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1234567.8, "1,234,568"),
        (-0.00123456, "−0.001235"),
        (-0.0, "0"),
        (2e-7, "2e−7"),
        (1e20, "1e20"),
        (math.nan, "–"),
    ],
)
def test_figures(value, text):
    assert figure(value) == text


@quickly
@given(st.floats(-1e300, 1e300, allow_subnormal=False))
def test_a_figure_reads_back_to_four_digits(value):
    assert float(figure(value).replace("−", "-").replace(",", "")) == approx(value, rel=5.1e-4, abs=0)


@quickly
@given(st.text(), st.integers(4, 30))
def test_a_shown_name_fits_and_has_no_control_characters(name, width):
    text = shown(name, width)
    assert width_of(text) <= width
    assert min(text, default=" ") >= " "
