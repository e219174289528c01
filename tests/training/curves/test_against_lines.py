"""Where the truth is straight, or there is none, `curves` does as well as straight lines."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve

NEW_ROWS = 3000
TARGETS = {
    "linear": lambda score, rng: score + rng.normal(size=len(score)),
    "logistic": lambda score, rng: score / 2 + rng.logistic(size=len(score)) > 0,
    "poisson": lambda score, rng: rng.poisson(np.exp(1 + score / 5)),
}


def both_fits(X, y, rows, **options):
    return [linserve.train(X=X[:rows], y=y[:rows], curves=each, test_size=0, **options) for each in (True, False)]


def error_ratio(X, y, rows, **options):
    """Of RMSE or log loss, on the rows after the first so many."""

    def error(model):
        if model.card.classes:
            return -np.log(model.predict_proba(X[rows:])[np.arange(len(y) - rows), y[rows:].astype(int)]).mean()
        return np.sqrt(np.mean(np.square(model.predict(X[rows:]) - y[rows:])))

    curved, straight = map(error, both_fits(X, y, rows, **options))
    return curved / straight


@pytest.mark.parametrize("algorithm", TARGETS)
@pytest.mark.parametrize(("rows", "signal"), [(30, 1), (50, 0), (50, 1), (400, 0), (400, 1), (3000, 2)])
def test_straight_data_and_noise(algorithm, rows, signal):
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows + NEW_ROWS, 4))
    y = TARGETS[algorithm](signal * X @ [1, -2, 0.5, 0], rng)
    assert error_ratio(X, y, rows, algorithm=algorithm) < 1.03


@pytest.mark.parametrize("seed", range(20))
def test_fifty_rows_of_skewed_inputs(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(size=(50 + NEW_ROWS, 4))
    assert error_ratio(X, X @ [1, -0.5, 0.7, 0] + rng.normal(size=len(X)), 50) < 1.03


@pytest.mark.parametrize("algorithm", TARGETS)
def test_weak_evidence_gives_the_straight_line_fit_itself(algorithm):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 2)), columns=["a", "b"]).assign(city=rng.choice(["Lille", "Nice", "Pau"], 60))
    curved, straight = both_fits(X.assign(total=X.a + X.b), TARGETS[algorithm](3 * X.a, rng), 60, algorithm=algorithm)
    assert curved.sample.scores == approx(straight.sample.scores, abs=1e-3)
    assert (curved.card.effects[0].term, curved.card.effects[0].shape) == ("curve(a)", "straight")


def test_a_clear_bend_is_still_found_in_thirty_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (30 + NEW_ROWS, 2))
    assert error_ratio(X, X[:, 0] ** 2 - 9 + rng.normal(0, 0.4, len(X)), 30) < 0.5


def test_separated_classes_keep_moderate_probabilities():
    X = np.random.default_rng(0).normal(size=(30, 3))
    curved, _ = both_fits(X, X[:, 0] > X[:, 1], 30)
    assert curved.predict_proba(X).min() > 1e-9


@pytest.mark.parametrize("rows", [60, 3000])
def test_a_small_difference_between_large_inputs_is_found(rows):
    rng = np.random.default_rng(0)
    opening, change = rng.normal(0, 1000, rows + NEW_ROWS), rng.normal(size=rows + NEW_ROWS)
    X = np.column_stack([opening, opening + change])
    assert error_ratio(X, change + rng.normal(0, 0.1, len(X)), rows) < 1.03


@pytest.mark.parametrize("bend", [0, 1])
def test_a_line_in_a_skewed_input_is_followed_as_far_as_new_values_go(bend):
    rng = np.random.default_rng(1)
    a, b = rng.lognormal(size=3300), rng.uniform(-1, 1, 3300)
    X, y = np.column_stack([a, b]), 2 * a - 5 + bend * b**2 + rng.normal(0, 0.1, len(a))
    assert a[300:].max() > 1.6 * a[:300].max()
    curved, _ = both_fits(X, y, 300)
    assert np.sqrt(np.mean(np.square(curved.predict(X[300:]) - y[300:]))) < 0.11


def test_an_extreme_target_that_its_inputs_account_for_is_no_outlier():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(50 + NEW_ROWS, 2))
    X[0, 0] = 150
    assert error_ratio(X, X @ [2, -0.5] - 9 + rng.normal(size=len(X)), 50) < 1.03


def test_extreme_inputs_that_a_level_marks_are_fitted_where_they_lie():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.uniform(1, 2, 30 + NEW_ROWS), np.arange(30 + NEW_ROWS) % 15 == 0])
    X[X[:, 1] > 0, 0] *= 1000
    X[30::30, 0] = 3
    assert error_ratio(X, rng.normal(size=len(X)), 30) == approx(1, abs=0.001)


@pytest.mark.parametrize("rows", [50, 500])
def test_a_mistyped_input_does_not_flatten_its_line(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + NEW_ROWS, 2))
    y = X @ [3, 1] + rng.normal(size=len(X))
    X[0, 0] = 1e9
    assert error_ratio(X, y, rows) < 0.4
