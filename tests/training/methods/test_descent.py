"""Gradient descent from table to card."""

import numpy as np
import pytest
from pytest import approx

import linserve
from tests.support.problems import figures, mixed_table, note_codes

FITS = [
    {"target": "y"},
    {"target": "y", "scale": "none", "weights": "w"},
    {"target": "y", "scale": "minmax", "intercept": 2},
    {"target": "y", "algorithm": "ridge"},
    {"target": "y", "algorithm": "lasso", "alpha": 0.1},
    {"target": "won"},
    {"target": "won", "alpha": 0.02, "l1_ratio": 1},
    {"target": "grade"},
]


@pytest.mark.parametrize("batch_size", [None, 16])
@pytest.mark.parametrize("options", FITS, ids=str)
def test_with_no_tuning_it_reaches_the_exact_fit(options, batch_size):
    frame, options = mixed_table(0, 120), {"features": "a,b,kind", "test_size": 0, **options}
    model = linserve.train(frame, solver="gradient", batch_size=batch_size, **options)
    exact = linserve.train(frame, **options)
    assert model.card.converged
    assert figures(model) == approx(figures(exact), rel=1e-4, abs=1e-5)
    assert figures(model, "std_error") == approx(figures(exact, "std_error"), nan_ok=True)


def test_a_given_rate_takes_the_textbook_steps_and_logs_them():
    frame = mixed_table(1, 40)
    X = frame[["a", "b"]].to_numpy()
    low, span = X.min(axis=0), np.ptp(X, axis=0)
    Z, theta, lines = np.column_stack([np.ones(40), (X - low) / span]), np.array([1.0, -1, 0.5]), {}
    for epoch in range(1, 11):
        theta = theta - 0.1 * Z.T @ (Z @ theta - frame.y.to_numpy()) / 40
        lines[epoch] = [theta[0] - low @ (theta[1:] / span), *theta[1:] / span]
    options = {"solver": "gradient", "scale": "minmax", "learning_rate": 0.1, "epochs": 10, "log_every": 5}
    model = linserve.train(frame, target="y", features="a,b", initial=[1, -1, 0.5], **options)
    assert [entry.epoch for entry in model.card.loss_history] == [5, 10]
    assert model.card.loss_history[0].estimates == approx(lines[5])
    assert figures(model) == approx(lines[10])
    assert model.card.loss_history[-1].cost == approx(model.card.metrics.train["cost"])


def test_a_run_cut_short_is_never_presented_as_converged():
    model = linserve.train(mixed_table(2), target="y", features="a,b", solver="gradient", learning_rate=0.01, epochs=3)
    assert not model.card.converged
    assert "not_converged" in note_codes(model)
    assert np.isnan(figures(model, "std_error")).all()
    assert model.card.metrics.train["f_statistic"] is None
    # Least squares' exact intervals would be far too narrow. Those from held-out errors hold for any fit.
    fresh = mixed_table(3, 2000)
    low, high = model.interval(fresh, 0.9).T
    assert np.mean((low < fresh.y) & (fresh.y < high)) == approx(0.9, abs=0.08)


def test_initial_must_have_a_value_for_each_coefficient():
    with pytest.raises(linserve.LinserveError, match=r"needs 3: '\(intercept\)', 'a', 'kind=house'"):
        linserve.train(mixed_table(3), target="y", features="a,kind", solver="gradient", initial=[0, 0])


def test_a_curvature_that_overflows_is_refused():
    X = 1e140 * np.random.default_rng(0).normal(size=(12, 3))
    options = {"algorithm": "ridge", "alpha": 1e100, "scale": "minmax", "solver": "gradient", "batch_size": 3}
    with pytest.raises(linserve.LinserveError, match="overflow"):
        linserve.train(X=X, y=np.arange(12), intercept=0, epochs=1, **options)
