import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_iris

from linserve.families import classifier_of
from linserve.solvers.newton import objective
from linserve.solvers.newton.fit import fit_glm
from linserve.solvers.newton.separation import Separated
from linserve.solvers.objective import Penalty
from tests.support.arrays import batches_of, dummies, inputs, labels, unscaled


def culprits(X, y, levels=0, fixed_intercept=None):
    """The separating columns, or None for a fit that converged."""
    batches = batches_of(X, y, block=len(y) // 3 + 1, levels=levels)
    try:
        fit = fit_glm(batches, unscaled(X, fixed_intercept), classifier_of(int(max(y)) + 1), Penalty())
    except Separated as separated:
        return sorted(separated.columns)
    assert fit.converged
    return None


def separable(X, y, classes):
    """By linear programming: is there a direction with no negative margin and a positive one?"""
    Z, unit = np.column_stack([np.ones(len(y)), X]), np.eye(classes)
    pairs = [(z, int(own), other) for z, own in zip(Z, y, strict=True) for other in range(classes) if other != own]
    margins = np.array([np.kron(z, unit[own] - unit[other]) for z, own, other in pairs])
    return linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-6


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("whole_numbers", [False, True])
def test_separation_is_found_exactly_when_a_linear_programme_finds_it(classes, whole_numbers):
    verdicts = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = inputs(rng, rng.integers(10, 50), rng.integers(1, 5))
        X = X.round() if whole_numbers else X
        y = labels(rng, X, classes, 4)
        if len(set(y)) == classes:
            verdicts.append(separable(X, y, classes))
            assert (culprits(X * 10.0 ** rng.integers(-6, 6, X.shape[1]), y) is not None) == verdicts[-1], seed
    assert len(set(verdicts)) == 2


@pytest.mark.parametrize("rows", [100, 30_000])
def test_only_the_columns_that_separate_are_named(rows):
    X = inputs(np.random.default_rng(0), rows, 6)
    assert culprits(X, X[:, 2] > 0.3) == [2]
    assert culprits(X, X[:, 1] - X[:, 4] > 0.3) == [1, 4]


@pytest.mark.parametrize("held", [5001, 0])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_level_that_lacks_a_class_separates(monkeypatch, classes, held):
    monkeypatch.setattr(objective, "MAX_HELD_UNPENALISED", held)
    rng = np.random.default_rng(1)
    X = np.hstack([dummies(rng, 3000, 4), inputs(rng, 3000, 2)])
    y = labels(rng, X, classes)
    rare = np.zeros((3000, 1))
    rare[np.flatnonzero(y == 1)[:2]] = 1
    assert culprits(np.hstack([rare, X]), y, levels=4) == [0]
    y[~X[:, :3].any(axis=1) & (y == 0)] = 1
    assert culprits(X, y, levels=3) == [0, 1, 2]


def test_classes_that_are_each_one_point_are_separated():
    assert culprits(np.repeat([[0.0], [1.0]], 5, axis=0), np.repeat([0, 1], 5)) == [0]


def test_a_term_for_every_distinct_row_separates():
    X, y = np.eye(6)[:, 1:].repeat(3, axis=0) @ np.triu(np.ones((5, 5))), np.repeat([0, 1, 2, 0, 1, 2], 3)
    assert culprits(X, y) is not None


def test_separation_within_one_group_is_found():
    rng = np.random.default_rng(3)
    X, group = inputs(rng, 1000, 4), rng.random(1000) < 0.5
    y = np.where(group, X.sum(axis=1) > 0, rng.random(1000) < 0.5)
    X = np.column_stack([X, group, X * group[:, None]])
    assert set(culprits(X - X.mean(axis=0), y)) - {4} == {5, 6, 7, 8}


def test_the_columns_named_are_the_users_even_beside_high_powers():
    rng = np.random.default_rng(4)
    X = np.hstack([rng.uniform(5, 6, (200, 1)) ** np.arange(1, 6), inputs(rng, 200, 2)])
    assert culprits(X, X[:, 6] > 0) == [6]
    assert culprits(X, X[:, 5] > X[:, 6]) == [5, 6]


def test_powers_fit_when_the_classes_overlap_only_in_a_narrow_band():
    x = np.linspace(1, 3, 1000)
    y = x > 2
    y[494:506] = np.arange(12) % 2
    X = x[:, None] ** np.arange(1, 6)
    assert culprits(X - X.mean(axis=0), y) is None


def test_iris_is_separated_by_its_petals():
    assert culprits(*load_iris(return_X_y=True)) == [2, 3]


@pytest.mark.parametrize("overlap", [1e-2, 1e-6])
def test_a_strong_effect_with_any_overlap_is_not_separation(overlap):
    x = np.append(np.linspace(-1, 1, 200), [overlap, -overlap])
    assert culprits(x[:, None], np.append(x[:200] > 0, [0, 1])) is None


@pytest.mark.parametrize("far", [1e4, 1e9, 1e14])
def test_a_far_point_is_not_separation(far):
    rng = np.random.default_rng(2)
    X = inputs(rng, 100, 2)
    y = labels(rng, X, 2)
    X[0, 0] = far
    for y[0] in (0, 1):
        assert culprits(X, y) is None


def test_a_fixed_intercept_fixes_where_the_classes_can_be_cut():
    X, y = np.array([[1.0], [2], [3], [4]]), [0, 0, 1, 1]
    assert culprits(X, y, fixed_intercept=0.0) is None
    assert culprits(X - 2.5, y, fixed_intercept=1.0) == [0]
