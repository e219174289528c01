import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.compose import make_column_transformer as columns
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline as chain
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)

import linserve
from linserve import LinserveError, from_sklearn
from linserve.interop.sklearn_import.heads import ALGORITHMS
from tests.interop.samples import NUMBERS, houses, prices, records, usual_preprocessing

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::sklearn.exceptions.ConvergenceWarning")

TABLE, FRESH = houses(), houses(60, seed=7)
PRICES = prices(TABLE)
X = np.random.default_rng(0).normal(size=(60, 3))
Y = X @ [1, -2, 0.5] + 4 + np.random.default_rng(1).normal(size=60)
THREE = np.digitize(Y, [3, 5])


def dense(**options):
    return OneHotEncoder(sparse_output=False, **options)


PREPROCESSING = {
    "usual": usual_preprocessing(),
    "every scaler": columns(
        (StandardScaler(with_mean=False), NUMBERS),
        (StandardScaler(with_std=False), NUMBERS),
        (MinMaxScaler((-2, 3)), NUMBERS),
        (chain(RobustScaler(), MaxAbsScaler()), NUMBERS),
    ),
    "cubic": columns((chain(StandardScaler(), PolynomialFeatures(3), MinMaxScaler()), NUMBERS)),
    "indicator": columns((chain(SimpleImputer(add_indicator=True), StandardScaler()), ["area", "age"])),
    "scaled, then imputed": columns((chain(StandardScaler(), SimpleImputer(strategy="constant")), ["age"])),
    "two fills": columns((SimpleImputer(), ["age"]), (SimpleImputer(strategy="constant", fill_value=-1), ["age"])),
    "gap as a level": columns((OneHotEncoder(), ["heating"])),
    "named gap": columns(
        (chain(SimpleImputer(strategy="constant", add_indicator=True), OneHotEncoder()), ["heating"]),
    ),
    "marker": columns(
        (chain(SimpleImputer(missing_values="Metz", strategy="most_frequent"), OneHotEncoder()), ["city"]),
    ),
    "dropped levels": columns((OneHotEncoder(drop="first"), ["city", "floor"]), (dense(drop="if_binary"), ["garden"])),
    "rare levels": columns((OneHotEncoder(min_frequency=20, drop=["Nice"]), ["city"])),
    "own order": columns((OneHotEncoder(categories=[["wood", "oil", "gas", np.nan]]), ["heating"])),
    "products of levels": chain(
        columns((dense(), ["city", "garden"]), (SimpleImputer(add_indicator=True), ["age"])),
        StandardScaler(),
        PolynomialFeatures(2),
    ),
    "selectors and weights": ColumnTransformer(
        [
            ("out", "drop", ["id", "age", "heating"]),
            ("none", StandardScaler(), []),
            ("text", OneHotEncoder(), make_column_selector("city|garden")),
            ("slice", RobustScaler(), slice(1, 2)),
        ],
        remainder="passthrough",
        transformer_weights={"slice": 3},
    ),
    "frames throughout": chain(
        columns((SimpleImputer(), ["age"]), (dense(), ["heating"]), ("passthrough", ["area"])),
        "passthrough",
        columns((PolynomialFeatures(2), ["simpleimputer__age", "passthrough__area"]), remainder="passthrough"),
    ).set_output(transform="pandas"),
}


@pytest.mark.parametrize("name", PREPROCESSING)
def test_a_pipeline_predicts_the_same_on_new_rows(name):
    original = chain(clone(PREPROCESSING[name]), lm.Ridge()).fit(TABLE, PRICES)
    model = from_sklearn(original)
    assert_allclose(model.predict(records(FRESH)), original.predict(FRESH), rtol=1e-8)
    assert_allclose(model.predict(FRESH), original.predict(FRESH), rtol=1e-8)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_every_listed_estimator_imports(name):
    kind = getattr(lm, name, None) or getattr(svm, name)
    options = {"SGDClassifier": {"loss": "log_loss"}, "TheilSenRegressor": {"max_subpopulation": 50}}.get(name, {})
    y = {"logistic": Y > 4, "poisson": abs(Y), "gamma": abs(Y)}.get(ALGORITHMS[name], Y)
    seed = {"random_state": 0} if "random_state" in kind().get_params() else {}
    original = kind(**options, **seed).fit(X, y)
    assert_allclose(from_sklearn(original).predict(X), original.predict(X), rtol=1e-12)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([StandardScaler(), MinMaxScaler(), RobustScaler(), PolynomialFeatures(2)]), max_size=3))
def test_any_chain_of_scalers_and_products_folds(steps):
    original = chain(*map(clone, steps), lm.Ridge()).fit(X[:, :1] * 3 + 1, Y)
    assert_allclose(from_sklearn(original).predict(X[:, 1:2]), original.predict(X[:, 1:2]), rtol=1e-7)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-1, 1], [1.0, 2.0], ["b", "c", "a"], [10, 2, 3]])
def test_classes_keep_their_labels_and_probabilities(labels, tmp_path):
    y = np.array(labels)[pd.qcut(PRICES, len(labels), labels=False)]
    original = chain(usual_preprocessing(), lm.LogisticRegression()).fit(TABLE, y)
    linserve.Store(tmp_path).save(from_sklearn(original))
    model = linserve.Store(tmp_path).load("default")
    assert repr(model.card.classes) == repr(sorted(labels))
    assert_array_equal(model.predict(FRESH), original.predict(FRESH))
    assert_allclose(model.predict_proba(FRESH), original.predict_proba(FRESH), atol=1e-12)


@pytest.mark.parametrize(
    ("original", "inputs", "target"),
    [
        (lm.LinearRegression(), X, Y[:, None]),
        (lm.Ridge(fit_intercept=False), X, Y),
        (chain(SimpleImputer(), StandardScaler(), lm.Lasso(0.1)), X.astype(np.float32), Y),
        (chain(StandardScaler(), chain(PolynomialFeatures(2), lm.Ridge())), X, Y),
        (GridSearchCV(chain(StandardScaler(), lm.Ridge()), {"ridge__alpha": [1, 9]}, cv=2), X, Y),
        (chain(StandardScaler(), lm.Ridge()), pl.DataFrame(X, ["a", "b", "c"]), Y),
    ],
)
def test_other_shapes_of_model(original, inputs, target):
    original.fit(inputs, target)
    assert_allclose(from_sklearn(original).predict(inputs), original.predict(inputs).ravel(), rtol=1e-5)


def test_arrays_bind_as_before_even_past_a_dropped_column():
    rows = TABLE[["city", "age", "area"]].to_numpy()
    original = chain(columns((StandardScaler(), [2]), (OneHotEncoder(), [0])), lm.Ridge()).fit(rows, PRICES)
    model = from_sklearn(original)
    assert [(c.name, c.type) for c in model.card.inputs] == [("x1", "category"), ("x2", "number"), ("x3", "number")]
    assert_allclose(model.predict(rows.tolist()), original.predict(rows))


def test_the_card_keeps_column_order_and_says_what_is_unknown():
    card = from_sklearn(chain(usual_preprocessing(), lm.Ridge()).fit(TABLE, PRICES), "price").card
    assert [column.name for column in card.inputs] == ["area", "year", "age", "city", "heating"]
    assert card.inputs[3].levels == ("Lyon", "Metz", "Nice", "Paris")
    assert (card.algorithm, card.target, card.rows.used) == ("ridge", "price", 0)
    notes = {note.code: note.message for note in card.notes}
    assert list(notes) == ["imported", "column_left_out", "averages_unknown", "unseen_levels_refused"]
    assert "'id', 'floor', 'garden'" in notes["column_left_out"]


def test_explain_measures_from_the_means_that_a_scaler_recorded_and_else_from_zero():
    scaled = from_sklearn(chain(StandardScaler(), lm.LinearRegression()).fit(X, Y))
    assert scaled.explain(X).baseline == pytest.approx(Y.mean())
    bare = lm.LinearRegression().fit(X, Y)
    model = from_sklearn(bare)
    assert model.explain(X).baseline == pytest.approx(bare.intercept_)
    assert "0 for 'x1', 'x2', 'x3'" in model.card.notes[-1].message


def test_an_unseen_level_is_refused_or_scored_at_the_plain_average():
    model = from_sklearn(chain(usual_preprocessing(), lm.Ridge()).fit(TABLE, PRICES))
    row = records(FRESH)[0]
    with pytest.raises(LinserveError, match="has not seen"):
        model.predict(row | {"city": "Brest"})
    each = model.predict([row | {"city": city} for city in model.card.inputs[3].levels])
    with pytest.warns(UserWarning, match="Brest"):
        assert model.predict(row | {"city": "Brest"}, unknown="average") == pytest.approx(each.mean())


def test_a_gap_is_refused_where_any_branch_would_refuse_it():
    both = columns((SimpleImputer(add_indicator=True), ["area"]), (StandardScaler(), ["area"]))
    with pytest.raises(LinserveError, match="does not impute"):
        from_sklearn(chain(both, lm.Ridge()).fit(TABLE, PRICES)).predict({"area": None})


class Doubled(lm.Ridge):
    def predict(self, X):
        return 2 * super().predict(X)


def older(estimator, **attributes):
    """As an earlier scikit-learn left it, with attributes that the installed one ignores."""
    vars(estimator).update(attributes)
    return estimator


@pytest.mark.parametrize(
    ("fit", "says"),
    [
        (lambda: chain(PCA(), lm.Ridge()).fit(X, Y), "PCA cannot"),
        (lambda: chain(columns((FunctionTransformer(np.exp), [0])), lm.Ridge()).fit(X, Y), "FunctionTransformer can"),
        (lambda: chain(MinMaxScaler(clip=True), lm.Ridge()).fit(X, Y), "MinMaxScaler.*clip"),
        (lambda: chain(SimpleImputer(missing_values=-1), lm.Ridge()).fit(X, Y), "SimpleImputer.*'-1'.*'x1'"),
        (lambda: chain(StandardScaler(), OneHotEncoder(), lm.Ridge()).fit(X.round(), Y), "OneHotEncoder.*computed"),
        (lambda: chain(OneHotEncoder(), lm.Ridge()).fit([["a"], [" a"]], [1, 2]), "' a', 'a' apart"),
        (lambda: chain(columns((dense(), [0]), ("passthrough", [0])), lm.Ridge()).fit(X.round(), Y), "both as a"),
        (lambda: lm.RANSACRegressor().fit(X, Y), "RANSACRegressor cannot"),
        (lambda: lm.RidgeClassifier().fit(X, THREE), "RidgeClassifier cannot"),
        (lambda: TransformedTargetRegressor().fit(X, Y), "TransformedTargetRegressor cannot"),
        (lambda: Doubled().fit(X, Y), "Doubled cannot"),
        (lambda: lm.Ridge().fit(X, X), "3 targets"),
        (lambda: lm.SGDClassifier().fit(X, Y > 4), "loss='hinge'"),
        (lambda: lm.SGDClassifier(loss="log_loss").fit(X, THREE), "SGDClassifier.*softmax"),
        (lambda: OneVsRestClassifier(lm.LogisticRegression()).fit(X, THREE), "OneVsRestClassifier.*softmax"),
        (lambda: older(lm.LogisticRegression().fit(X, THREE), multi_class="ovr"), "softmax"),
        (lambda: older(lm.LogisticRegression().fit(X, THREE), solver="liblinear"), "softmax"),
        (lambda: older(lm.LogisticRegression().fit(X, Y > 4), multi_class="multinomial"), "multinomial"),
        (lambda: older(lm.Ridge().fit(X, Y), intercept_=np.nan), "not finite"),
        (lambda: lm.Ridge().fit(pd.DataFrame(X, columns=["a", "A", "b"]), Y), "named 'A'"),
        (lambda: chain(StandardScaler(), lm.Ridge()), "not been fitted"),
        (lambda: {"model": lm.Ridge()}, "dict cannot"),
    ],
)
def test_what_would_give_other_numbers_is_refused_by_name(fit, says):
    with pytest.raises(LinserveError, match=says):
        from_sklearn(fit())


def test_the_check_catches_digits_lost_to_powers_of_a_timestamp():
    original = chain(StandardScaler(), PolynomialFeatures(4), lm.Ridge()).fit(X[:, :1] * 1e3 + 1.7e9, Y)
    with pytest.raises(LinserveError, match="differ from the original"):
        from_sklearn(original)


@pytest.mark.parametrize("method", ["decision_function", "predict_proba"])
def test_the_check_runs_the_original_itself(method):
    original = lm.LogisticRegression().fit(X, THREE)
    honest = getattr(original, method)
    setattr(original, method, lambda rows: honest(rows) * 1.001)
    with pytest.raises(LinserveError, match="differ from the original"):
        from_sklearn(original)
