"""Ridge, lasso and the elastic net against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, OneHotEncoder, StandardScaler

import linserve
from linserve.cli.display.card import print_card
from linserve.training.validation.random_folds import RandomSplit
from tests.support.problems import figures, mixed_table, numbered, with_gaps

SCALERS = {"standard": StandardScaler, "minmax": MinMaxScaler, "none": FunctionTransformer}
FEATURES = ["a", "b", "c", "city"]


def reference(alpha, l1_ratio, rows, scale="standard"):
    columns = make_column_transformer(
        (SimpleImputer(add_indicator=True), FEATURES[:3]), (OneHotEncoder(drop="first", sparse_output=False), ["city"])
    )
    net = ElasticNet(alpha, l1_ratio=l1_ratio, tol=1e-13, max_iter=100_000) if l1_ratio else Ridge(alpha * rows)
    return make_pipeline(columns, SCALERS[scale](), net)


@pytest.mark.parametrize("scale", SCALERS)
@pytest.mark.parametrize(("algorithm", "l1_ratio"), [("ridge", 0), ("lasso", 1), ("elastic_net", 0.5)])
def test_a_given_alpha_matches_scikit_learn(algorithm, l1_ratio, scale):
    frame = mixed_table(0)
    model = linserve.train(frame, target="y", features=FEATURES, algorithm=algorithm, alpha=0.05, scale=scale)
    expected = reference(0.05, l1_ratio, len(frame), scale).fit(frame, frame.y).predict(frame)
    assert model.predict(frame) == approx(expected, rel=1e-8)
    assert model.card.metrics.train["cost"] == approx(np.mean((frame.y - expected) ** 2) / 2)
    assert model.card.converged
    assert np.isnan(figures(model, "p_value")).all()


@pytest.mark.parametrize(("algorithm", "l1_ratio"), [("ridge", 0), ("lasso", 1), ("elastic_net", 0.5)])
def test_the_validation_curve_is_that_of_pipelines_fitted_to_each_fold(algorithm, l1_ratio):
    frame = with_gaps(mixed_table(1), ["a"], 0.3)
    model = linserve.train(frame, target="y", features=FEATURES, algorithm=algorithm, folds=3)
    curve, fold = model.card.validation, RandomSplit(0, 0, 3).segment(numbered(np.arange(len(frame))))
    best = int(np.argmin(curve.cost))
    assert model.card.options["alpha"] == curve.alphas[best]
    for index in (10, best):
        costs = []
        for k in range(3):
            learn, check = frame[fold != k], frame[fold == k]
            fitted = reference(curve.alphas[index], l1_ratio, len(learn)).fit(learn, learn.y)
            costs.append(np.mean((check.y - fitted.predict(check)) ** 2) / 2)
        assert curve.cost[index] == approx(np.mean(costs), rel=1e-7)
    assert [path[best] for path in curve.path.values()] == approx(figures(model)[1:], rel=1e-6)


@pytest.mark.parametrize("algorithm", ["ridge", "lasso", "elastic_net"])
def test_wide_data_meets_the_optimality_conditions(algorithm):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 600))
    y = X[:, :4] @ [3, -3, 2, 2] + rng.normal(0, 0.5, 80)
    model = linserve.train(X=X, y=y, algorithm=algorithm)
    alpha, l1_ratio = model.card.options["alpha"], {"ridge": 0, "lasso": 1, "elastic_net": 0.5}[algorithm]
    w = figures(model)[1:] * X.std(axis=0)
    pull = (y - model.predict(X)) @ ((X - X.mean(axis=0)) / X.std(axis=0)) / len(y) - alpha * (1 - l1_ratio) * w
    assert pull[w != 0] == approx(alpha * l1_ratio * np.sign(w[w != 0]), abs=1e-8)
    assert np.all(np.abs(pull[w == 0]) <= alpha * l1_ratio + 1e-8)
    if algorithm == "lasso":
        assert model.card.metrics.test["r2"] > 0.9


@pytest.mark.parametrize("alpha", [1e-9, 1e-3, 10])
def test_a_wide_ridge_matches_the_singular_values_on_either_side_of_its_shortcut(alpha):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 300)), rng.normal(size=40)
    left, singular, right = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), full_matrices=False)
    w = ((y - y.mean()) @ left * singular / (singular**2 + 40 * alpha)) @ right
    assert figures(linserve.train(X=X, y=y, algorithm="ridge", alpha=alpha))[1:] == approx(w / X.std(axis=0), abs=1e-9)


def test_the_lasso_copes_with_duplicated_columns():
    frame = mixed_table(2).assign(twin=lambda f: f.a)
    twins = linserve.train(frame, target="y", features="a,twin,b", algorithm="lasso", alpha=0.01)
    single = linserve.train(frame, target="y", features="a,b", algorithm="lasso", alpha=0.01)
    assert twins.card.converged
    assert twins.predict(frame) == approx(single.predict(frame))


@pytest.mark.parametrize("unit", [1e-4, 1e6])
@pytest.mark.parametrize("algorithm", ["ridge", "lasso", "elastic_net"])
def test_a_chosen_alpha_is_good_whatever_the_unit_of_the_target(algorithm, unit):
    frame = mixed_table(3).assign(y=lambda f: f.y * unit)
    plain = linserve.train(frame, target="y", features=FEATURES)
    model = linserve.train(frame, target="y", features=FEATURES, algorithm=algorithm)
    assert model.card.metrics.train["r2"] > plain.card.metrics.train["r2"] - 0.01


def test_with_a_fixed_intercept_terms_are_divided_but_not_shifted():
    frame = mixed_table(4)
    X = frame[["a", "b"]].to_numpy()
    model = linserve.train(X=X, y=frame.y, algorithm="ridge", alpha=0.3, intercept=2)
    expected = Ridge(0.3 * len(X), fit_intercept=False).fit(X / X.std(axis=0), frame.y - 2).coef_ / X.std(axis=0)
    assert figures(model) == approx([2, *expected])


def test_a_huge_alpha_leaves_the_mean():
    model = linserve.train(pd.DataFrame({"x": [1, 2, 4], "y": [2, 3, 7]}), target="y", algorithm="lasso", alpha=100)
    assert figures(model) == approx([4, 0])


@pytest.mark.parametrize("algorithm", ["ridge", "lasso"])
@pytest.mark.parametrize(("apart", "noise"), [(1e-5, 1), (1, 1e-8)], ids=["collinear", "nearly perfect"])
def test_a_tiny_penalty_loses_no_digits_to_cross_products(algorithm, apart, noise, monkeypatch):
    a, b, error = np.random.default_rng(0).normal(size=(3, 200))
    X, y = np.column_stack([a, a + apart * b]), a + b + noise * error
    expected = linserve.train(X=X, y=y, algorithm=algorithm, alpha=1e-12)
    monkeypatch.setattr("linserve.training.fitting.SMALL", 0)
    model = linserve.train(X=X, y=y, algorithm=algorithm, alpha=1e-12)
    assert figures(model) == approx(figures(expected), rel=1e-9)
    assert model.card.metrics.train["rmse"] == approx(np.sqrt(np.mean(np.square(y - model.predict(X)))), rel=1e-6)


def test_min_max_scales_powers_and_products_by_their_range_after_imputing():
    rng = np.random.default_rng(0)
    a, b, y = rng.choice([-3, 3], 60) + rng.normal(0, 0.3, 60), rng.normal(size=60), rng.normal(size=60)
    gap = np.arange(60) % 4 == 0
    filled = np.where(gap, a[~gap].mean(), a)
    options = {"target": "y", "algorithm": "ridge", "alpha": 0.1, "scale": "minmax"}
    model = linserve.train({"a": np.where(gap, np.nan, a), "b": b, "y": y}, features="a^2,a:b", **options)
    expected = linserve.train({"square": filled**2, "product": filled * b, "gap": gap * 1, "y": y}, **options)
    assert figures(model) == approx(figures(expected))


def test_the_validation_curve_of_a_huge_target_is_finite():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    model = linserve.train({"x": x, "y": 1e100 * y}, target="y", algorithm="ridge")
    assert np.isfinite(model.card.validation.cost_std_error).all()


@pytest.mark.parametrize(("options", "heading"), [({}, "95% low"), ({"confidence": 0.9}, "90% low")])
def test_an_alpha_of_zero_prints_its_intervals(options, heading, capsys):
    print_card(linserve.train(X=[[1], [2], [4]], y=[3, 5, 8], algorithm="ridge", alpha=0, **options))
    assert heading in capsys.readouterr().out


def test_a_vanishing_lasso_on_powers_of_a_year_is_least_squares():
    year = 2000.0 + np.arange(80) % 20
    columns = {"year": year, "y": (year - 2008) ** 3 / 100 + np.random.default_rng(0).normal(size=80)}
    options = {"target": "y", "features": "year,year^2,year^3"}
    model = linserve.train(columns, algorithm="lasso", alpha=1e-22, **options)
    assert figures(model) == approx(figures(linserve.train(columns, **options)), rel=1e-7)


@pytest.mark.parametrize("algorithm", ["ridge", "lasso", "elastic_net"])
def test_the_search_for_alpha_reaches_an_unscaled_term_in_small_units(algorithm):
    X = np.random.default_rng(0).normal(size=(40, 4))
    y = X[:, 0] + X[:, 1] + 0.1 * X[:, 3]
    model = linserve.train(X=X[:, :3] * [1e6, 1e-3, 1], y=y, algorithm=algorithm, scale="none")
    assert model.card.metrics.train["r2"] > 0.98


@pytest.mark.parametrize("offset", [1e5, 1e7, 1e9])
@pytest.mark.parametrize("target_is_offset", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_nearly_parallel_columns_get_the_minimum(offset, target_is_offset, l1_ratio):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 4))
    y = Z @ [2, -1, 0.5, 0] + rng.normal(size=200) / 10

    def weights(offset):
        options = {"algorithm": "elastic_net", "l1_ratio": l1_ratio, "alpha": 0.05, "intercept": 0}
        model = linserve.train(X=Z + offset, y=y + 1.5 * offset * target_is_offset, **options)
        assert model.card.converged
        return figures(model, "estimate")

    # Any large offset just fixes the weights' sum, and cross-products still resolve this one.
    assert weights(offset) == approx(weights(1e3), abs=1e-3)


def test_rounding_does_not_choose_among_alphas_of_equal_cost():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(40, 200))
    y = X[:, :4] @ [1, -1, 0.5, 2]
    options = {"algorithm": "lasso", "scale": "minmax"}
    cards = [linserve.train(X=X + offset, y=y, **options).card for offset in range(6)]
    curve = cards[0].validation
    tied = [alpha for alpha, cost in zip(curve.alphas, curve.cost, strict=True) if cost <= min(curve.cost) * (1 + 1e-9)]
    assert len(tied) > 1
    assert [card.options["alpha"] for card in cards] == approx([max(tied)] * 6)
