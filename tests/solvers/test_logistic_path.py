from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from linserve.families import classifier_of
from linserve.solvers.folds import k_fold
from linserve.solvers.newton.fit import fit_glm
from linserve.solvers.newton.path import Folds, GlmPath
from linserve.solvers.objective import Penalty
from tests.support.arrays import batches_of, inputs, labels, scaled, standard


def curve_of(X, y, l1_ratio=0.0, block=None):
    folds = np.arange(len(y)) % 5
    batches, classes = batches_of(X, y, block=block), int(max(y)) + 1
    scalings = [standard(X[folds != fold]) for fold in range(5)]
    five = Folds(k_fold(5), lambda batch: folds[batch.row])
    path = GlmPath(batches, standard(X), classifier_of(classes), l1_ratio, five, scalings)
    costs, thetas = np.zeros((5, 0)), []
    for cost, theta in path:
        costs, thetas = np.column_stack([costs, cost]), [*thetas, theta]
        if path.has_settled(costs):
            break
    return SimpleNamespace(alphas=path.alphas[: len(thetas)], costs=costs, thetas=np.array(thetas))


@pytest.mark.parametrize(("classes", "l1_ratio", "rows"), [(2, 0, 150), (3, 0, 8000), (3, 0.5, 150), (2, 1, 150)])
def test_held_out_costs_match_scikit_learn(classes, l1_ratio, rows):
    rng = np.random.default_rng(classes)
    X = inputs(rng, rows, 5) * [1, 10, 100, 1, 0.01]
    y = labels(rng, X, classes, 2)
    curve = curve_of(X, y, l1_ratio, block=rows // 3)
    assert (np.diff(curve.alphas) < 0).all()
    held = np.arange(rows) % 5 == 1
    Z = scaled(X, standard(X[~held]))
    for index in (5, 12, len(curve.alphas) - 1):
        alpha, solver = curve.alphas[index], "saga" if l1_ratio else "newton-cholesky"
        peer = LogisticRegression(C=1 / (alpha * (~held).sum()), l1_ratio=l1_ratio, solver=solver, random_state=0)
        peer.set_params(tol=1e-8, max_iter=10_000).fit(Z[~held], y[~held])
        assert curve.costs[1, index] == pytest.approx(log_loss(y[held], peer.predict_proba(Z[held])), abs=3e-5)
        exact = fit_glm(batches_of(X, y), standard(X), classifier_of(classes), Penalty(alpha, l1_ratio))
        assert_allclose(curve.thetas[index], exact.theta, atol=1e-3)


def test_iris_gets_a_good_model():
    X, y = load_iris(return_X_y=True)
    curve = curve_of(X, y)
    best = curve.costs.mean(axis=0).argmin()
    assert 0 < best < len(curve.alphas) - 1
    theta = curve.thetas[best]
    assert ((theta[0] + scaled(X, standard(X)) @ theta[1:]).argmax(axis=1) == y).mean() >= 0.97


def test_a_lasso_path_starts_with_no_terms_and_finds_the_few_that_matter():
    rng = np.random.default_rng(0)
    X = inputs(rng, 100, 400, 0)
    curve = curve_of(X, X[:, 7] - X[:, 300] + rng.normal(size=100) / 2 > 0, 1.0)
    assert np.abs(curve.thetas[0, 1:]).max() < 1e-9
    theta = curve.thetas[curve.costs.mean(axis=0).argmin()]
    assert set(np.argsort(-np.abs(theta[1:, 0]))[:2]) == {7, 300}


@pytest.mark.parametrize("y", [[0, 1, 0, 1, 0, 1, 0, 1, 2, 0, 1, 1], [0] * 11 + [1], [0, 1]])
def test_classes_and_rows_may_be_absent_from_a_fold(y):
    curve = curve_of(inputs(np.random.default_rng(1), len(y), 2), y)
    assert curve.costs.shape == (5, len(curve.alphas))
    assert (curve.costs < 20).all()
    assert np.isfinite(curve.thetas).all()
