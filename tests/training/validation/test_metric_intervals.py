"""Test metrics come with an interval that covers, and with the metrics of a constant prediction."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import beta, chi2
from sklearn import metrics

import linserve
from linserve.families import FAMILIES, Binomial, Gaussian, classifier_of
from linserve.training.validation.confidence import ScoredRows, metric_intervals
from tests.support.problems import held_out_rows, mixed_table
from tests.training.test_families import drawn


def measure(family, scores, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return family.test_metrics([family.totals(scores, y, weights, 0 * scores, 1)], True)


def intervals(family, scores, y, tested=None, groups=None):
    """The rows after the first `tested` are training rows."""
    rows = ScoredRows(scores, y, np.ones(len(y)), np.arange(len(y)) < (tested or len(y)), groups)
    return metric_intervals(family, rows, measure(family, scores[:tested], y[:tested]), True)


@pytest.mark.parametrize("family", [Gaussian(), Binomial(), Binomial(positive=0), classifier_of(3)], ids=repr)
def test_an_influence_is_the_metric_plus_its_derivative_in_the_weight_of_a_row(family):
    rng = np.random.default_rng(0)
    scores, weights = rng.normal(size=(60, family.outputs)).round(1), rng.uniform(0.5, 2, 60)
    y = family.simulate(scores, rng)
    for name, influence in family.influences(scores, y, weights, True):
        mean = weights @ influence.values / weights.sum()
        assert influence.finish(mean) == approx(measure(family, scores, y, weights)[name])
        for row in range(5):
            moved = measure(family, scores, y, weights + 1e-5 * (np.arange(60) == row))[name]
            assert moved == approx(influence.finish(mean + 1e-5 * (influence.values[row] - mean) / weights.sum()), 1e-9)


@pytest.mark.parametrize("wrong", [0, 3, 60])
def test_the_interval_of_a_proportion_is_near_clopper_and_pearsons(wrong):
    low, high = intervals(Binomial(), np.ones((200, 1)), (np.arange(200) >= wrong) * 1.0)["accuracy"]
    assert 1 - low == approx(beta.ppf(0.975, wrong + 1, 200 - wrong), rel=0.05)
    assert 1 - high == approx(beta.ppf(0.025, wrong, 201 - wrong) if wrong else 0, rel=0.15)


def test_normal_errors_get_nearly_the_exact_interval_in_any_units():
    errors = np.random.default_rng(0).normal(size=2000)
    exact = np.sqrt(errors @ errors / chi2.ppf([0.975, 0.025], 2000))
    for unit in (1e-120, 1, 1e120):
        found = np.array(intervals(Gaussian(), np.zeros((2000, 1)), unit * errors)["rmse"]) / unit
        assert found == approx(exact, abs=0.006)


def test_a_long_tail_is_covered_with_the_help_of_the_training_rows():
    rng, truth = np.random.default_rng(0), (4 / 2) ** 0.5
    found = [intervals(Gaussian(), np.zeros((500, 1)), rng.standard_t(4, 500), 100)["rmse"] for _ in range(300)]
    assert np.mean([low < truth < high for low, high in found]) > 0.94


def test_repeating_each_row_within_its_group_adds_no_certainty():
    y, scores = np.random.default_rng(0).normal(size=50), np.zeros((500, 1))
    grouped = intervals(Gaussian(), scores, y.repeat(10), groups=np.arange(50).repeat(10))
    assert grouped["rmse"] == approx(intervals(Gaussian(), scores[:50], y)["rmse"])


@pytest.mark.parametrize("kind", FAMILIES, ids=lambda kind: kind.__name__)
def test_every_family_has_intervals_and_a_baseline_that_it_beats(kind):
    frame, options = drawn(kind(), 1000)
    model = linserve.train(frame, **options)
    card, evaluated = model.card.metrics, linserve.evaluate(model, frame)
    for found, beside in (card.test, card), (evaluated, evaluated):
        low, high = beside.intervals["cost"]
        assert low < found["cost"] < min(high, beside.baseline["cost"])


@pytest.mark.parametrize("options", [{}, {"intercept": 0}, {"solver": "gradient"}, {"algorithm": "lasso"}])
def test_the_baseline_predicts_the_mean_of_the_other_rows(options):
    frame = mixed_table(0)
    model = linserve.train(frame, target="y", features="a,b", weights="w", **options)
    test = frame.iloc[held_out_rows(model)]
    rest = frame.drop(test.index)
    for learned, baseline in (rest, model.card.metrics.baseline), (frame, linserve.evaluate(model, test).baseline):
        errors = test.y - np.average(learned.y, weights=learned.w)
        assert baseline["mae"] == approx(np.average(errors.abs(), weights=test.w))


def test_the_baseline_of_a_classifier_predicts_the_shares_of_the_other_rows():
    frame = mixed_table(0)
    model = linserve.train(frame, target="grade", features="a,b")
    test = frame.iloc[held_out_rows(model)]
    shares = frame.drop(test.index).grade.value_counts(normalize=True).sort_index()
    baseline = model.card.metrics.baseline
    assert (baseline["log_loss"], baseline["auc"]) == approx((metrics.log_loss(test.grade, [shares] * len(test)), 0.5))


def width(ends):
    return ends["mae"][1] - ends["mae"][0]


@pytest.mark.parametrize("option", ["group_by", "order_by"])
def test_errors_that_are_alike_within_a_group_or_period_widen_the_interval(option):
    rng, key = np.random.default_rng(0), np.arange(100).repeat(40)
    frame = pd.DataFrame({"x": rng.normal(size=4000), "key": key})
    frame["y"] = frame.x + rng.normal(size=100)[key]
    plain, aware = (linserve.train(frame, target="y", features="x", **more) for more in ({}, {option: "key"}))
    assert width(aware.card.metrics.intervals) > 3 * width(plain.card.metrics.intervals)
    if option == "group_by":
        with_groups, without = (linserve.evaluate(aware, rows) for rows in (frame, frame.drop(columns="key")))
        assert width(with_groups.intervals) > 3 * width(without.intervals)


def test_another_table_that_lacks_the_large_errors_of_the_training_rows_still_allows_for_them():
    X, noise = np.random.default_rng(0).normal(size=(2, 1100))
    y = X + noise + 30 * (np.arange(1100) % 200 == 150)
    model = linserve.train(X=X[100:, None], y=y[100:], test_data=(X[:100, None], y[:100]))
    evaluated = linserve.evaluate(model, X=X[:100, None], y=y[:100])
    assert evaluated["rmse"] < 1.2
    assert (
        min(evaluated.intervals["rmse"][1], model.card.metrics.intervals["rmse"][1]) > model.card.metrics.train["rmse"]
    )
