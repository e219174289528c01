import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from linserve.families import classifier_of
from linserve.solvers.design import HeldBatches
from linserve.solvers.newton import objective
from linserve.solvers.newton.fit import fit_glm
from linserve.solvers.objective import Penalty, Scaling
from tests.support.arrays import batches_of, dummies, inputs, labels, scaled, standard, unscaled

NONE = Penalty()


def errors(fit):
    return np.linalg.norm(fit.inverse_root, axis=1).reshape(fit.theta.shape)


def worst_violation(Z, y, classes, penalty, theta):
    """How far the optimality conditions are from holding, worked out from the definition."""
    scores = theta[0] + Z @ theta[1:]
    scores = np.hstack([0 * scores, scores]) if classes == 2 else scores
    residual = (softmax(scores, axis=1) - np.eye(classes)[y.astype(int)])[:, -theta.shape[1] :]
    slope = Z.T @ residual / len(y) + penalty.l2 * theta[1:]
    broken = np.where(theta[1:] == 0, np.abs(slope) - penalty.l1, np.abs(slope + penalty.l1 * np.sign(theta[1:])))
    return max(broken.max(), np.abs(residual.mean(axis=0)).max())


class Counted(HeldBatches, frozen=True):
    """Sends each function through pickle, as a cluster would, and counts the passes."""

    passes: list

    def map(self, function):
        self.passes.append(function)
        return map(pickle.loads(pickle.dumps(function)), self.batches)


@pytest.mark.parametrize("rows", [300, 40_000])
@pytest.mark.parametrize("classes", [2, 4])
def test_estimates_and_errors_match_statsmodels(rows, classes):
    rng = np.random.default_rng(rows + classes)
    X = np.hstack([dummies(rng, rows, 3), inputs(rng, rows, 3) * [1, 30, 0.1] + 2])
    y = labels(rng, X, classes)
    scaling = standard(X)
    fit = fit_glm(batches_of(X, y, block=rows // 7, levels=2), scaling, classifier_of(classes), NONE)
    peer = sm.MNLogit(y, sm.add_constant(scaled(X, scaling))).fit(disp=0, tol=1e-12)
    assert fit.converged
    assert_allclose(fit.theta[:, 1 - classes :], peer.params, atol=1e-8)
    assert_allclose(errors(fit)[:, 1 - classes :], peer.bse, rtol=1e-6)
    assert classes == 2 or not fit.theta[:, 0].any()


def test_a_fixed_intercept_is_an_offset():
    rng = np.random.default_rng(0)
    X = inputs(rng, 400, 3) + 5
    y = labels(rng, X, 2)
    fit = fit_glm(batches_of(X - 5, y), Scaling(np.full(3, -5.0), np.ones(3), -0.7), classifier_of(2), NONE)
    peer = sm.GLM(y, X, sm.families.Binomial(), offset=np.full(400, -0.7)).fit(tol=1e-13)
    assert_allclose(fit.theta[:, 0], [0, *peer.params], atol=1e-9)
    assert_allclose(errors(fit)[:, 0], [0, *peer.bse], rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_penalised_fits_match_scikit_learn(classes, l1_ratio):
    rng = np.random.default_rng(classes)
    X = inputs(rng, 200, 6) * [1, 10, 100, 1, 1, 0.01]
    y, scaling = labels(rng, X, classes), standard(X)
    fit = fit_glm(batches_of(X, y, block=64), scaling, classifier_of(classes), Penalty(0.03, l1_ratio))
    peer = LogisticRegression(C=1 / 6, l1_ratio=l1_ratio, solver="saga", tol=1e-11, max_iter=50_000, random_state=0)
    peer.fit(scaled(X, scaling), y)
    assert fit.converged
    assert fit.inverse_root is None
    assert_allclose(fit.theta, np.vstack([peer.intercept_, peer.coef_.T]), atol=1e-7)
    assert ((fit.theta[1:] == 0) == (peer.coef_.T == 0)).all()


@pytest.mark.parametrize("held", [1200, 0])
@pytest.mark.parametrize("penalty", [Penalty(0.01), Penalty(0.02, 1), Penalty(0.02, 0.5)])
@pytest.mark.parametrize(("rows", "columns", "classes"), [(60, 400, 2), (90, 150, 4), (6000, 4, 3)])
def test_wide_and_streamed_fits_meet_the_optimality_conditions(monkeypatch, rows, columns, classes, penalty, held):
    monkeypatch.setattr(objective, "MAX_HELD", held)
    rng = np.random.default_rng(columns)
    X = np.hstack([dummies(rng, rows, 6), inputs(rng, rows, columns) + 1])
    y, scaling = labels(rng, X[:, :8], classes, 3), standard(X)
    fit = fit_glm(batches_of(X, y, levels=5), scaling, classifier_of(classes), penalty)
    assert fit.converged
    assert worst_violation(scaled(X, scaling), y, classes, penalty, fit.theta) < 1e-7


def test_a_fit_too_large_for_a_hessian_has_the_same_estimates(monkeypatch):
    rng = np.random.default_rng(1)
    X = np.hstack([dummies(rng, 900, 8), inputs(rng, 900, 3)])
    given = batches_of(X, labels(rng, X, 3), levels=7), standard(X), classifier_of(3), NONE
    expected = fit_glm(*given)
    monkeypatch.setattr(objective, "MAX_HELD_UNPENALISED", 0)
    fit = fit_glm(*given)
    assert fit.converged
    assert fit.inverse_root is None
    assert_allclose(fit.theta, expected.theta, atol=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
def test_units_and_offsets_change_no_slope_or_error(classes):
    rng = np.random.default_rng(2)
    X = inputs(rng, 500, 3)
    y, units = labels(rng, X, classes), np.array([1e-12, 1e12, 1e3])
    plain = fit_glm(batches_of(X, y), unscaled(X), classifier_of(classes), NONE)
    moved = fit_glm(batches_of(X * units + [0, 0, 1.7e9], y), unscaled(X), classifier_of(classes), NONE)
    assert moved.converged
    assert_allclose(moved.theta[1:] * units[:, None], plain.theta[1:], rtol=1e-7)
    assert_allclose(errors(moved)[1:] * units[:, None], errors(plain)[1:], rtol=1e-6)


def test_high_powers_fit_as_orthogonal_polynomials_do():
    rng = np.random.default_rng(3)
    x = rng.uniform(3, 9, 2000)
    y = (rng.random(2000) < 0.5 + 0.4 * np.sin(2 * x)).astype(float)
    X = x[:, None] ** np.arange(1, 10)
    X -= X.mean(axis=0)
    fit = fit_glm(batches_of(X, y, block=300), unscaled(X), classifier_of(2), NONE)
    legendre = np.polynomial.legendre.legvander((x - 6) / 3, 9)
    peer = sm.Logit(y, legendre).fit(disp=0, tol=1e-12)
    assert fit.converged
    assert_allclose(fit.theta[0] + X @ fit.theta[1:, 0], legendre @ peer.params, atol=1e-6)
    assert fit.theta[-1, 0] / errors(fit)[-1, 0] == pytest.approx(peer.tvalues[-1], rel=1e-6)


@pytest.mark.parametrize("penalty", [NONE, Penalty(0.02, 0.5)])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_weight_of_two_is_a_repeated_row(classes, penalty):
    rng = np.random.default_rng(4)
    X, counts = inputs(rng, 200, 3), rng.integers(1, 4, 200)
    y, scaling = labels(rng, X, classes), standard(X, counts)
    weighted = fit_glm(batches_of(X, y, counts.astype(float), block=17), scaling, classifier_of(classes), penalty)
    repeated = fit_glm(batches_of(X.repeat(counts, 0), y.repeat(counts)), scaling, classifier_of(classes), penalty)
    assert_allclose(weighted.theta, repeated.theta, atol=1e-10)
    if not penalty.alpha:
        assert_allclose(*(fit.inverse_root @ fit.inverse_root.T for fit in (weighted, repeated)), atol=1e-10)


@pytest.mark.parametrize("size", [0.1, 30])
def test_the_start_changes_no_answer(size):
    rng = np.random.default_rng(5)
    X = inputs(rng, 300, 3)
    given = batches_of(X, labels(rng, X, 3)), standard(X), classifier_of(3), NONE
    fit = fit_glm(*given, start=rng.normal(size=(4, 3)) * size)
    assert fit.converged
    assert_allclose(fit.theta, fit_glm(*given).theta, atol=1e-9)


def test_rare_levels_under_uneven_weights_do_not_stall_a_fit():
    rng = np.random.default_rng(8)
    X, weights = dummies(rng, 600, 25), rng.lognormal(0, 3, 600)
    fit = fit_glm(
        batches_of(X, labels(rng, X, 5, 6), weights), standard(X, weights), classifier_of(5), Penalty(1e-6, 1)
    )
    assert fit.converged


def test_no_terms_gives_the_log_odds():
    X = np.zeros((4, 0))
    fit = fit_glm(batches_of(X, [0, 1, 1, 1]), unscaled(X), classifier_of(2), NONE)
    assert_allclose(fit.theta, [[np.log(3)]])


def test_a_large_sorted_table_takes_few_passes_that_can_all_be_pickled():
    rng = np.random.default_rng(6)
    X = inputs(rng, 120_000, 10)
    y = labels(rng, X, 2, 2)
    order = np.argsort(y)
    batches = Counted(batches_of(X[order], y[order], block=10_000).batches, [])
    fit = fit_glm(batches, standard(X), classifier_of(2), NONE)
    assert worst_violation(scaled(X, standard(X)), y, 2, NONE, fit.theta) < 1e-11
    assert len(batches.passes) <= 10


def test_running_out_of_steps_is_not_convergence(monkeypatch):
    monkeypatch.setattr("linserve.solvers.newton.iterate.MAX_STEPS", 2)
    rng = np.random.default_rng(7)
    X = inputs(rng, 300, 3)
    fit = fit_glm(batches_of(X, labels(rng, X, 2, 3)), standard(X), classifier_of(2), NONE)
    assert not fit.converged
    assert fit.inverse_root is None
