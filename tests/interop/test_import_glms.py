"""scikit-learn's Poisson, gamma and Tweedie regressors become models of the same family."""

import numpy as np
import pytest
from pytest import approx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import GammaRegressor, PoissonRegressor, TweedieRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import linserve
from tests.support.problems import mixed_table


@pytest.mark.parametrize(
    ("estimator", "algorithm", "power"),
    [
        (PoissonRegressor(alpha=0.01), "poisson", None),
        (GammaRegressor(alpha=0), "gamma", None),
        (TweedieRegressor(power=1.2), "tweedie", 1.2),
        (TweedieRegressor(power=3, alpha=0.1), "tweedie", 3),
        (TweedieRegressor(), "ridge", None),
    ],
)
def test_it_predicts_as_the_original_and_can_be_trained_again(tmp_path, estimator, algorithm, power):
    frame = mixed_table(0)[["city", "a", "b"]]
    y = np.random.default_rng(0).gamma(5, np.exp(0.03 * frame.a + (frame.city == "Nice")))
    columns = make_column_transformer((OneHotEncoder(), ["city"]), remainder=StandardScaler())
    original = make_pipeline(columns, estimator).fit(frame, y)
    store = linserve.Store(tmp_path)
    store.save(linserve.from_sklearn(original, target="t"), name="imported")
    model = store.load("imported")
    assert (model.card.algorithm, model.card.options["power"]) == (algorithm, power)
    assert model.predict(frame) == approx(original.predict(frame))
    assert linserve.train(frame.assign(t=y), like="imported", store=tmp_path).card.family == model.card.family


def test_a_penalised_tweedie_fit_is_that_of_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = rng.gamma(rng.poisson(1, 200), np.exp(X[:, 0]))
    original = TweedieRegressor(power=1.3, alpha=0.2, solver="newton-cholesky", tol=1e-10).fit(X, y)
    ours = linserve.Regressor(algorithm="tweedie", power=1.3, alpha=0.2, scale="none").fit(X, y)
    assert ours.predict(X) == approx(original.predict(X))
    assert linserve.from_sklearn(original).predict(X) == approx(original.predict(X))
