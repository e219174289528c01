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
from linserve.report.figures import figure, interval
from linserve.report.plots.classes import FEWEST_IN_GROUP, calibration_curve, roc_curve
from linserve.report.text.sentences import sentences
from linserve.report.wording import shown, shown_apart, width_of, wrappable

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
    rng = np.random.default_rng(1)
    y = A + 3 * B + 2 * C * (CITY == "Nice") + rng.normal(size=200)
    features = ["a", "b", "c*city"]
    for unit in (1, 1e6):
        effects = Effects(
            linserve.train({"a": A / unit, "b": B, "c": C, "city": CITY, "y": y}, target="y", features=features)
        )
        expected = {"a": A / unit, "city=Nice": CITY == "Nice", "c:city=Nice": C * (CITY == "Nice")}
        assert [effects.deviation(term) for term in expected] == approx([np.std(x) for x in expected.values()])
        assert [c.term for c in effects.slopes[:3]] == ["b", "c:city=Nice", "a"]


def test_the_area_under_the_curve_is_scikit_learn_s_even_with_ties():
    rng = np.random.default_rng(1)
    is_positive = rng.normal(size=200) + A / 3 > 2
    false, true = roc_curve(A.round(), is_positive)
    assert np.trapezoid(true, false) == approx(roc_auc_score(is_positive, A.round()))


def test_calibration_reaches_the_confident_rows_of_a_rare_class():
    rng = np.random.default_rng(1)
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


@quickly
@given(st.floats(-1e15, 1e15), st.floats(-16, 3))
def test_an_interval_shows_its_width(centre, exponent):
    half = max(abs(centre), 1e-9) * 10**exponent
    low, high = centre - half, centre + half
    text = interval(low, high).replace("−", "-").replace(",", "")
    if "±" in text:
        assert exponent < -11
        assert float(text.split(" ± ")[1]) == approx((high - low) / 2, rel=0.06, abs=0)
    else:
        assert [float(end) for end in text.split(" to ")] == approx([low, high], rel=0, abs=half / 49)


def test_an_interval_has_no_more_digits_than_it_needs():
    assert interval(101326.71, 101327.43) == "101,326.71 to 101,327.43"
    assert interval(-12492.7, 95638.7) == "−12,493 to 95,639"


@quickly
@given(
    st.lists(st.lists(st.sampled_from(["a" * 20, "b", "_", "面积", "\x07", "\x08"]), max_size=9)), st.integers(14, 60)
)
def test_different_names_are_shown_differently(pieces, width):
    names = ["".join(name) for name in pieces[:15]]
    labels = shown_apart(names, width)
    assert len(set(labels)) == len(set(names)) == len(set(zip(names, labels, strict=True)))
    assert all(width_of(label) <= width for label in labels)


def test_a_shortened_name_keeps_the_words_that_set_it_apart():
    asked = [(topic, answer) for topic in ("price", "speed", "staff") for answer in ("Agree", "Other")]
    names = [f"How satisfied were you overall with the {t} during your last visit to us={a} mostly" for t, a in asked]
    for (topic, answer), label in zip(asked, shown_apart(names, 60), strict=True):
        assert topic in label
        assert answer in label


@pytest.mark.parametrize(
    ("name", "html"),
    [
        ("support_calls", "support_calls"),
        ("Neighborhood=Northridge_Heights", "Neighborhood=<wbr>Northridge_Heights"),
        ("<b>_Story_Finished_All_Ages", "&lt;b&gt;_<wbr>Story_<wbr>Finished_<wbr>All_<wbr>Ages"),
        ("YearsWithTheCurrentManager", "Years<wbr>With<wbr>The<wbr>Current<wbr>Manager"),
    ],
)
def test_only_a_long_name_may_wrap_and_only_between_words(name, html):
    assert wrappable(name) == html
