import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.linear_model import ElasticNet

from linserve.errors import Invalid
from linserve.families import Gaussian, classifier_of
from linserve.solvers.descent import descend as gradient
from linserve.solvers.descent import rows as gradient_rows
from linserve.solvers.descent import steps as gradient_steps
from linserve.solvers.descent.descend import Schedule, descend
from linserve.solvers.descent.surface import CentralMoments
from linserve.solvers.newton.fit import fit_glm
from linserve.solvers.objective import Penalty, Scaling
from tests.support.arrays import batches_of, dummies, inputs, labels, scaled, standard, unscaled

NONE = Penalty()


def run(X, y, scaling, classes=None, penalty=NONE, weights=None, block=None, levels=0, wide=False, **schedule):
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    is_fitted = scaling.fixed_intercept is None
    centre, level = (shares @ X, shares @ y) if is_fitted else (scaling.centre, scaling.fixed_intercept)
    z = np.column_stack([np.ones(len(y)), X - centre, y - level])
    moments = None if wide else CentralMoments(centre, z.T @ (z * shares[:, None]))
    batches = batches_of(X, y, weights, block, levels)
    return descend(
        batches,
        scaling,
        classifier_of(classes) if classes else Gaussian(),
        penalty,
        Schedule(**schedule),
        moments=moments,
    )


def textbook(X, y, scaling, classes, penalty, weights, rate, epochs, batch_size):
    Z, weights = scaled(X, scaling), weights / weights.mean()
    target = np.eye(classes)[y.astype(int)] if classes == 3 else y[:, None]
    link = {None: lambda scores: scores, 2: expit, 3: lambda scores: softmax(scores, axis=1)}[classes]
    b, w = np.zeros(target.shape[1]), np.zeros((Z.shape[1], target.shape[1]))
    for _ in range(epochs):
        for start in range(0, len(y), batch_size):
            rows = slice(start, start + batch_size)
            residual = (link(Z[rows] @ w + b + (scaling.fixed_intercept or 0)) - target[rows]) * weights[rows, None]
            w = w - rate * (Z[rows].T @ residual / len(residual) + penalty.l2 * w)
            w = np.sign(w) * np.maximum(np.abs(w) - rate * penalty.l1, 0)
            b = b - rate * residual.mean(axis=0) * (scaling.fixed_intercept is None)
    theta = np.vstack([b, w])
    return theta - theta[:, :1] if classes == 3 and not penalty.alpha else theta


def problem(seed, rows=150, classes=None, correlation=0.3):
    rng = np.random.default_rng(seed)
    X = np.hstack([dummies(rng, rows, 3), inputs(rng, rows, 3, correlation) + 1])
    return X, labels(rng, X, classes) if classes else X @ [1, -1, 2, 0, 0.5] + 3 + rng.normal(size=rows)


def least_squares(X, y, scaling):
    Z = scaled(X, standard(X))
    slopes = np.linalg.lstsq(Z, y - y.mean())[0] / standard(X).scale
    return np.append(y.mean() + (scaling.centre - X.mean(axis=0)) @ slopes, slopes * scaling.scale)


@pytest.mark.parametrize("fixed", [None, 0.5])
@pytest.mark.parametrize("batch_size", [1, 7, 40, 150])
@pytest.mark.parametrize("penalty", [NONE, Penalty(0.3), Penalty(0.05, 0.6)])
@pytest.mark.parametrize("classes", [None, 2, 3])
def test_a_given_rate_takes_the_textbook_steps(classes, penalty, batch_size, fixed):
    X, y = problem(0, classes=classes)
    scaling, weights = Scaling(np.full(5, 0.2), X.std(axis=0) * 1.5, fixed), np.linspace(1, 3, 150)
    schedule = {"learning_rate": 0.02, "epochs": 3, "batch_size": batch_size, "shuffle": False}
    descent = run(X, y, scaling, classes, penalty, weights, block=23, levels=2, **schedule)
    assert_allclose(descent.theta, textbook(X, y, scaling, classes, penalty, weights, 0.02, 3, batch_size), atol=1e-11)
    assert (descent.epochs, descent.converged) == (3, False)


@pytest.mark.parametrize(("batch_size", "compiled_rows"), [(1, 0), (1, 10_000), (7, 0)])
@pytest.mark.parametrize("penalty", [NONE, Penalty(0.3)])
@pytest.mark.parametrize("classes", [None, 2])
def test_steps_run_on_across_windows(monkeypatch, classes, penalty, batch_size, compiled_rows):
    monkeypatch.setattr(gradient_steps, "COMPILED_ROWS", compiled_rows)
    monkeypatch.setattr(gradient_steps, "COMPILED_CELLS", 2_000)
    monkeypatch.setattr(gradient_rows, "PIECE_CELLS", 2_000)
    monkeypatch.setattr(gradient_rows, "WINDOW_CELLS", 5_000)
    X, y = problem(1, 1000, classes)
    schedule = {"learning_rate": 0.01, "epochs": 2, "batch_size": batch_size}
    descent = run(X, y, standard(X), classes, penalty, block=90, shuffle=False, **schedule)
    expected = textbook(X, y, standard(X), classes, penalty, np.ones(1000), 0.01, 2, batch_size)
    assert_allclose(descent.theta, expected, atol=1e-11)
    whole, blocks, other = (
        run(X, y, standard(X), classes, penalty, block=block, seed=seed, **schedule).theta
        for block, seed in [(None, 1), (37, 1), (None, 2)]
    )
    assert_allclose(blocks, whole, atol=1e-12)
    assert np.abs(other - whole).max() > 1e-4


@pytest.mark.parametrize("batch_size", [None, 1, 10, 100])
@pytest.mark.parametrize("scaling_of", [standard, unscaled])
def test_untuned_descent_finds_the_least_squares_answer(scaling_of, batch_size):
    X, y = problem(2, correlation=0.999)
    X *= [1, 1, 1e4, 1e-3, 1]
    descent = run(X, y, scaling_of(X), batch_size=batch_size, levels=2)
    assert descent.converged
    assert_allclose(descent.theta[:, 0], least_squares(X, y, scaling_of(X)), rtol=1e-4)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
@pytest.mark.parametrize("penalty", [NONE, Penalty(0.02), Penalty(0.02, 1)])
@pytest.mark.parametrize("classes", [2, 3])
def test_untuned_descent_finds_the_logistic_answer(classes, penalty, batch_size):
    X, y = problem(3, classes=classes, correlation=0.8)
    weights = np.linspace(1, 3, 150)
    descent = run(X, y, unscaled(X), classes, penalty, weights, batch_size=batch_size)
    assert descent.converged
    exact = fit_glm(batches_of(X, y, weights), unscaled(X), classifier_of(classes), penalty)
    assert_allclose(descent.theta, exact.theta, atol=1e-5)


@pytest.mark.parametrize("batch_size", [None, 1, 8])
@pytest.mark.parametrize(("columns", "wide"), [(8, False), (120, True)])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_untuned_descent_finds_the_sparse_answer(l1_ratio, columns, wide, batch_size):
    rng = np.random.default_rng(4)
    X = inputs(rng, 60, columns, 0.6)
    y = X[:, :3] @ [3, -2, 1] + rng.normal(size=60)
    descent = run(X, y, standard(X), penalty=Penalty(0.2, l1_ratio), wide=wide, batch_size=batch_size)
    peer = ElasticNet(0.2, l1_ratio=l1_ratio, tol=1e-12, max_iter=100_000).fit(scaled(X, standard(X)), y)
    assert descent.converged
    assert_allclose(descent.theta[1:, 0], peer.coef_, atol=1e-4)
    assert ((descent.theta[1:, 0] == 0) == (peer.coef_ == 0)).all()


@pytest.mark.parametrize("classes", [None, 2])
@pytest.mark.parametrize("batch_size", [1, 20])
def test_settled_steps_taken_together_gain_what_they_gain_in_turn(monkeypatch, batch_size, classes):
    X, y = problem(7, 30_000, classes)
    best = run(X, y, standard(X), classes).history[-1].cost
    together = run(X, y, standard(X), classes, batch_size=batch_size)
    monkeypatch.setattr(gradient_steps.CorrectedSteps, "_runs_at", lambda steps, rate: steps._runs)
    in_turn = run(X, y, standard(X), classes, batch_size=batch_size)
    assert together.history[0].cost != in_turn.history[0].cost
    assert together.history[0].cost - best <= 1.5 * (in_turn.history[0].cost - best)
    assert together.converged
    assert together.epochs <= in_turn.epochs + 1


@pytest.mark.parametrize("batch_size", [None, 1])
def test_untuned_descent_gets_through_powers_of_a_year(batch_size):
    rng = np.random.default_rng(11)
    year = rng.uniform(1990, 2020, 100)
    X, y = year[:, None] ** [1, 2], (year - 2000) ** 2 + rng.normal(size=100)
    descent = run(X, y, standard(X), batch_size=batch_size)
    assert descent.converged
    assert descent.epochs < 500
    assert_allclose(descent.theta[:, 0], least_squares(X, y, standard(X)), rtol=1e-5)


def test_large_offsets_cost_no_accuracy():
    X, y = problem(5)
    shift = np.array([0, 0, 1.7e9, 0, 0])
    descent = run(X, y + 1e9, Scaling(-shift, np.ones(5)))
    assert descent.converged
    assert_allclose(descent.theta[1:, 0], least_squares(X, y, unscaled(X))[1:], atol=1e-4)


@pytest.mark.parametrize("epochs", [None, 2, 500])
@pytest.mark.parametrize(("classes", "batch_size", "rate"), [(None, None, 0.5), (None, 1, 0.35), (2, None, 40)])
def test_a_diverging_rate_is_refused_for_one_that_works(classes, batch_size, rate, epochs):
    X, y = problem(6, classes=classes)
    with pytest.raises(Invalid, match="diverges") as refusal:
        run(X, y, unscaled(X), classes, learning_rate=rate, batch_size=batch_size, epochs=epochs)
    offered = float(re.search(r"Use learning_rate (\S+)", str(refusal.value))[1])
    history = run(X, y, unscaled(X), classes, learning_rate=offered, batch_size=batch_size, epochs=100).history
    assert history[-1].cost < (np.log(2) if classes else y.var() / 2)


def test_a_given_rate_runs_until_it_converges_or_stops_improving():
    X, y = problem(7)
    batch = run(X, y, standard(X), learning_rate=0.1)
    assert batch.converged
    assert_allclose(batch.theta[:, 0], least_squares(X, y, standard(X)), atol=1e-5)
    noisy = run(X, y, standard(X), learning_rate=0.01, batch_size=1)
    assert not noisy.converged
    assert noisy.epochs < 200


def test_a_run_that_reaches_its_cap_has_not_converged_and_keeps_a_short_history(monkeypatch):
    monkeypatch.setattr(gradient, "MAX_CAP", 3001)
    X, y = problem(8)
    descent = run(X, y, standard(X), learning_rate=1e-4)
    assert (descent.epochs, descent.converged) == (3001, False)
    assert 70 <= len(descent.history) <= 140
    assert len(set(np.diff([entry.epoch for entry in descent.history[:-1]]))) == 1


def test_the_history_has_each_logged_epoch_and_the_last():
    X, y = problem(9)
    descent = run(X, y, unscaled(X), learning_rate=0.01, epochs=25, log_every=10, initial=(1, 2, 0, 0, 0, 0))
    assert [entry.epoch for entry in descent.history] == [10, 20, 25]
    for entry in descent.history:
        assert entry.cost == pytest.approx(np.mean((entry.theta[0] + X @ entry.theta[1:, 0] - y) ** 2) / 2)
    resumed = run(X, y, unscaled(X), learning_rate=0.01, epochs=15, initial=tuple(descent.history[0].theta[:, 0]))
    assert_allclose(resumed.theta, descent.theta)


def test_starting_values_whose_cost_overflows_are_refused():
    X, y = problem(10)
    with pytest.raises(Invalid, match="overflows"):
        run(X, y, unscaled(X), initial=(1e200,) * 6)
