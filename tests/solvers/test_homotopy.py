"""Homotopy reaches the minimum of a wide lasso, however small the penalty."""

import numpy as np
import pytest
from sklearn.linear_model import LassoLars

import linserve
from linserve.solvers.active_set import Quadratic
from linserve.solvers.homotopy import homotopy
from linserve.solvers.objective import Penalty
from linserve.solvers.system import Centred


def wide(seed, kind="plain"):
    random = np.random.default_rng(seed)
    X = random.normal(size=(30, 200))
    if kind == "repeated":
        X[:, 100:], X[:, 7] = -X[:, :100], 0
    if kind == "ticks":
        X = (X > 1.5).astype(float)
    if kind == "unscaled":
        X *= np.geomspace(1e-3, 1e3, 200)
    return X, X[:, :5].sum(axis=1) + random.normal(size=30)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("penalty", [Penalty(1.0, 1), Penalty(1e-5, 1), Penalty(1e-2, 0.5)])
def test_the_optimality_conditions_hold_at_its_end(seed, penalty):
    A, b = wide(seed)
    w = homotopy(Quadratic(Centred(A), b, np.ones(200), np.linalg.norm(A, axis=0)), penalty)
    gradient = (b - A @ w) @ A - penalty.l2 * w
    assert np.abs(gradient).max() <= 1.001 * penalty.l1
    np.testing.assert_allclose(gradient[w != 0], penalty.l1 * np.sign(w[w != 0]), rtol=1e-3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", ["plain", "repeated", "ticks", "unscaled"])
@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_alpha_is_fitted_as_well_as_by_lars(seed, kind):
    (X, y), alpha = wide(seed, kind), 1e-5
    model = linserve.train(X=X, y=y, algorithm="lasso", alpha=alpha, scale="none")
    lars = LassoLars(alpha).fit(X, y)

    def objective(predicted, weights):
        return np.mean((y - predicted) ** 2) / 2 + alpha * np.abs(weights).sum()

    used = X[:, [int(column.name[1:]) - 1 for column in model.card.inputs]]
    ours = objective(model.predict(used), [each.estimate for each in model.card.coefficients[1:]])
    assert model.card.converged
    assert ours <= objective(lars.predict(X), lars.coef_) * (1 + 1e-8)
