"""Measuring on rows that a fit has not seen."""

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

import linserve
from linserve.training.validation.random_folds import RandomSplit
from tests.support.problems import held_out_rows, mixed_table, note_codes, numbered

OPTIONS = {"target": "y", "features": "a,b,city"}


def expected_metrics(truth, predicted, weights=None):
    squared = metrics.mean_squared_error(truth, predicted, sample_weight=weights)
    return {
        "r2": metrics.r2_score(truth, predicted, sample_weight=weights),
        "rmse": squared**0.5,
        "mae": metrics.mean_absolute_error(truth, predicted, sample_weight=weights),
        "cost": squared / 2,
    }


@pytest.mark.parametrize("weights", [None, "w"])
def test_test_metrics_are_those_of_a_fit_to_the_other_rows(weights):
    frame = mixed_table(0)
    model = linserve.train(frame, weights=weights, **OPTIONS)
    test = frame.iloc[held_out_rows(model)]
    trial = linserve.train(frame.drop(test.index), weights=weights, **OPTIONS)
    assert (model.card.rows.used, model.card.rows.test) == (300, 60)
    assert model.card.metrics.test == approx(expected_metrics(test.y, trial.predict(test), weights and test.w))


def test_a_level_seen_only_in_held_out_rows_scores_at_the_average_effect():
    frame = mixed_table(1)
    held_out = held_out_rows(linserve.train(frame, **OPTIONS))
    frame.loc[held_out[0], "city"] = "Arles"
    model, rest = linserve.train(frame, **OPTIONS), frame.drop(held_out)
    in_every_city = rest.assign(a=frame.a[held_out[0]], b=frame.b[held_out[0]])
    assert model.sample.scores[held_out[0], 0] == approx(linserve.train(rest, **OPTIONS).predict(in_every_city).mean())


def test_small_tables_hold_nothing_out_unless_asked():
    assert linserve.train(mixed_table(2, 49), **OPTIONS).card.metrics.test is None
    assert linserve.train(mixed_table(2, 50), **OPTIONS).card.rows.test == 10
    assert linserve.train(mixed_table(2, 20), test_size=0.3, **OPTIONS).card.rows.test == 6


def test_a_separate_table_is_measured_with_the_stored_fit():
    frame, test = mixed_table(3), mixed_table(4, 50)
    test.loc[0, "a"] = np.nan
    model = linserve.train(frame, test_data=test.rename(columns=str.upper), **OPTIONS)
    assert model.card.rows.test == 49
    assert model.card.metrics.test == approx(expected_metrics(test.y[1:], model.predict(test[1:])))
    assert model.card.metrics.test == approx(linserve.evaluate(model, test))
    assert note_codes(model) == ["rows_not_measured"]


def test_evaluating_refuses_a_class_that_the_model_lacks():
    frame = mixed_table(5)
    model = linserve.train(frame, target="grade", features="a")
    frame.loc[7, "grade"] = "top"
    with pytest.raises(linserve.LinserveError, match="row 7") as raised:
        linserve.evaluate(model, frame)
    assert raised.value.code == "unknown_class"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("share", [0.03, 0.2, 0.25])
def test_the_split_is_even_and_does_not_follow_a_period_in_the_data(seed, share):
    row, split = np.arange(140_000), RandomSplit(seed, share, 5)
    held_out, fold = split.held_out(numbered(row)), split.segment(numbered(row))
    for period in (2, 5, 7, 10):
        assert held_out.reshape(-1, period).mean(axis=0) == approx(share, abs=0.012)
    assert np.bincount(fold[held_out]) / held_out.sum() == approx(0.2, abs=0.03)
    assert held_out.mean() == approx(share, abs=0.002)
    assert np.array_equal(split.bucket(numbered(row[777::3])), split.bucket(numbered(row))[777::3])
    assert not np.array_equal(held_out, RandomSplit(seed + 1, share, 5).held_out(numbered(row)))
