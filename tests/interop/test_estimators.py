import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import linserve
from linserve import Classifier, Regressor
from tests.interop.samples import houses, prices, usual_preprocessing

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3))
Y = X @ [1, -2, 0.5] + 4 + 2 * RNG.normal(size=80)
WEIGHTS = RNG.integers(0, 4, 80)
TABLE = houses().drop(columns="id")
PRICES = prices(TABLE)


@parametrize_with_checks([Regressor(), Classifier()])
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [Regressor(algorithm="ridge", alpha=0.1), Regressor(algorithm="lasso", alpha=0.01), Classifier(alpha=0.01)]
)
def test_the_checks_pass_with_a_penalty_too(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [Regressor(), Classifier()])
def test_column_names_are_checked_as_scikit_learn_does(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_weighted_least_squares_matches_statsmodels():
    fitted, expected = Regressor().fit(X, Y, WEIGHTS), sm.WLS(Y, sm.add_constant(X), WEIGHTS).fit().params
    assert_allclose([fitted.intercept_, *fitted.coef_], expected)
    assert fitted.model_.card.metrics.test is None


def test_the_classifier_is_unpenalised_by_default():
    fitted, expected = Classifier().fit(X, Y > 4), sm.Logit(Y > 4, sm.add_constant(X)).fit(disp=0).params
    assert_allclose([*fitted.intercept_, *fitted.coef_[0]], expected, rtol=1e-6)


def test_separated_classes_get_scikit_learns_default_penalty_and_a_note():
    y = X[:, 0] > 0
    peer = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10)).fit(X, y)
    fitted = Classifier().fit(X, y)
    assert_allclose(fitted.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert [note.code for note in fitted.model_.card.notes] == ["penalty_added"]
    with pytest.raises(ValueError, match="separated"):
        Classifier(alpha=0).fit(X, y)


def test_more_terms_than_rows_get_scikit_learns_default_ridge_unless_least_squares_is_asked_for():
    peer = make_pipeline(StandardScaler(), Ridge()).fit(X.T, Y[:3])
    assert_allclose(Regressor().fit(X.T, Y[:3]).predict(X.T + 1), peer.predict(X.T + 1))
    with pytest.raises(ValueError, match="cannot determine"):
        Regressor(algorithm="linear").fit(X.T, Y[:3])


def test_every_column_has_a_coefficient_even_a_constant_or_an_identifier():
    frame = pd.DataFrame({"id": range(80), "y": X[:, 0], "same": 1.0, "a, b*c": X[:, 1], "sample_weight": X[:, 2]})
    fitted = Regressor().fit(frame, Y, WEIGHTS)
    assert list(fitted.terms_) == list(fitted.feature_names_in_) == list(frame)
    assert_allclose(fitted.predict(frame), frame @ fitted.coef_ + fitted.intercept_)


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_with_categories_and_gaps_fits_as_train_does(library):
    frame = library.DataFrame(TABLE.astype(object).where(TABLE.notna(), None).to_dict("list"))
    expected = linserve.train(TABLE.assign(price=PRICES), target="price", missing="impute")
    fitted = Regressor().fit(frame, PRICES)
    assert "city=Nice" in fitted.terms_
    assert_allclose(fitted.predict(frame), expected.predict(TABLE))


def test_features_and_categories_of_an_array_bind_by_position():
    rows = TABLE[["city", "year", "area"]].to_numpy().tolist()
    fitted = Regressor(features=["log(x3)", "x1"], categorical=["x1"], unknown="average").fit(rows, PRICES)
    expected = linserve.train(TABLE.assign(price=PRICES), target="price", features=["log(area)", "city"])
    assert_allclose(fitted.predict(rows), expected.predict(TABLE))
    with pytest.warns(UserWarning, match="Brest"):
        fitted.predict([["Brest", 2000, 50]])


def test_a_search_over_a_pipeline_chooses_as_it_does_for_ridge():
    alphas, rows = np.array([1e-3, 0.3, 30]), 80
    ours = make_pipeline(usual_preprocessing(), Regressor(algorithm="ridge", scale="none"))
    search = GridSearchCV(ours, {"regressor__alpha": alphas}, cv=3).fit(TABLE, PRICES)
    peer = GridSearchCV(make_pipeline(usual_preprocessing(), Ridge()), {"ridge__alpha": alphas * rows}, cv=3)
    assert_allclose(search.cv_results_["mean_test_score"], peer.fit(TABLE, PRICES).cv_results_["mean_test_score"])


def test_a_classifier_keeps_its_labels_all_the_way_to_the_store(tmp_path):
    y = np.array(["low", "NA", "top"])[pd.qcut(PRICES, 3, labels=False)]
    fitted = Classifier(alpha=0.01).fit(TABLE, y)
    linserve.Store(tmp_path).save(linserve.from_sklearn(fitted, "band"))
    stored = linserve.Store(tmp_path).load("default")
    assert_array_equal(stored.predict(TABLE), fitted.predict(TABLE))
    assert {c.label for c in stored.card.coefficients} == set(y)
    assert fitted.coef_.shape == (3, len(fitted.terms_))
    assert cross_val_score(fitted, TABLE, y, cv=2, scoring="roc_auc_ovr").min() > 0.8


@pytest.mark.parametrize(
    ("estimator", "says"),
    [
        (Regressor(algorithm="logistic"), "Classifier"),
        (Regressor(algorithm="linear", alpha=1), "does not apply"),
        (Classifier(folds=1), "2"),
    ],
)
def test_a_wrong_parameter_is_refused_at_fit(estimator, says):
    with pytest.raises(ValueError, match=says):
        estimator.fit(X, Y > 4)


def test_deming_regression_is_a_regressor_too():
    expected = linserve.train(X=X[:, :1], y=Y, algorithm="deming", variance_ratio=2).card.coefficients[1].estimate
    assert Regressor(algorithm="deming", variance_ratio=2).fit(X[:, :1], Y).coef_ == pytest.approx([expected])
