"""Logistic regression from table to card, against statsmodels and scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import linserve
from tests.support.problems import figures, held_out_rows, mixed_table, note_codes


@pytest.mark.parametrize(("intercept", "formula"), [("fit", "won ~ city + a + c"), (0, "won ~ 0 + city + a + c")])
def test_two_classes_match_statsmodels(intercept, formula):
    frame = mixed_table(0)
    model = linserve.train(frame, target="won", features="city,a,c", intercept=intercept)
    reference = smf.logit(formula, frame).fit(disp=0)
    assert model.card.classes == [0, 1]
    assert figures(model) == approx(reference.params.to_numpy(), rel=1e-6)
    assert figures(model, "std_error") == approx(reference.bse.to_numpy(), rel=1e-6)
    assert figures(model, "p_value") == approx(reference.pvalues.to_numpy(), rel=1e-4)
    assert figures(model, "low") == approx(reference.conf_int()[0].to_numpy(), rel=1e-5)
    train = model.card.metrics.train
    assert (train["deviance"], train["aic"]) == approx((-2 * reference.llf, reference.aic))
    assert train["null_deviance"] == approx(-2 * reference.llnull if intercept else 2 * len(frame) * np.log(2))


def test_three_classes_match_statsmodels():
    frame = mixed_table(1)
    model = linserve.train(frame, target="grade", features="a,b")
    reference = smf.mnlogit("code ~ a + b", frame.assign(code=frame.grade.factorize(sort=True)[0])).fit(disp=0)
    assert [c["class"] for c in model.card.to_dict()["coefficients"]] == ["high"] * 3 + ["low"] * 3 + ["mid"] * 3
    assert figures(model) == approx([0, 0, 0, *reference.params.T.to_numpy().ravel()], rel=1e-6)
    assert figures(model, "std_error")[3:] == approx(reference.bse.T.to_numpy().ravel(), rel=1e-6)
    assert model.card.metrics.train["aic"] == approx(reference.aic)


@pytest.mark.parametrize("target", ["won", "grade"])
def test_a_penalty_matches_scikit_learn(target):
    frame = mixed_table(2)
    X = frame[["a", "b", "c"]]
    model = linserve.train(frame, target=target, features=list(X), alpha=0.05)
    reference = make_pipeline(
        StandardScaler(), LogisticRegression(C=1 / (0.05 * len(X)), solver="newton-cg", tol=1e-10)
    )
    assert model.predict_proba(frame) == approx(reference.fit(X, frame[target]).predict_proba(X), abs=1e-6)


@pytest.mark.parametrize(("target", "average"), [("won", "binary"), ("grade", "macro")])
def test_held_out_metrics_are_those_of_a_fit_to_the_other_rows(target, average):
    frame, options = mixed_table(3), {"target": target, "features": "a,b,city"}
    model = linserve.train(frame, **options)
    test = frame.iloc[held_out_rows(model)]
    trial = linserve.train(frame.drop(test.index), **options)
    truth, labels, chances = test[target], trial.predict(test).tolist(), trial.predict_proba(test)
    found = dict(model.card.metrics.test)
    assert found.pop("confusion") == metrics.confusion_matrix(truth, labels).tolist()
    by_class = model.card.metrics.by_class
    assert by_class["precision"] == approx(metrics.precision_score(truth, labels, average=None))
    assert by_class["recall"] == approx(metrics.recall_score(truth, labels, average=None))
    assert ("thresholds" in by_class) == (target == "won")
    assert found == approx(
        {
            "log_loss": metrics.log_loss(truth, chances),
            "average_precision": metrics.average_precision_score(truth, chances[:, 1] if target == "won" else chances),
            "accuracy": metrics.accuracy_score(truth, labels),
            "cost": metrics.log_loss(truth, chances),
            "auc": metrics.roc_auc_score(truth, chances[:, 1] if target == "won" else chances, multi_class="ovr"),
            "precision": metrics.precision_score(truth, labels, average=average),
            "recall": metrics.recall_score(truth, labels, average=average),
        }
    )


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("target", ["won", "grade"])
def test_auc_counts_tied_scores_as_half(target, weights):
    """One category gives only four distinct scores, so a large share of all pairs are ties."""
    frame = mixed_table(6)
    model = linserve.train(frame, target=target, features="city", weights=weights)
    chances = model.predict_proba(frame)
    expected = metrics.roc_auc_score(
        frame[target],
        chances[:, 1] if target == "won" else chances,
        multi_class="ovr",
        sample_weight=weights and frame.w,
    )
    assert linserve.evaluate(model, frame)["auc"] == approx(expected)


@pytest.mark.parametrize("labels", [(False, True), (0, 1), ("no", "yes"), (-1, 7), ("01", "10")])
def test_labels_come_back_as_they_went_in(labels):
    frame = mixed_table(4)
    rows = [{"a": a, "y": labels[won]} for a, won in zip(frame.a, frame.won, strict=True)]
    model = linserve.train(rows, target="y", algorithm="logistic")
    assert [(type(label), label) for label in model.card.to_dict()["classes"]] == [(type(v), v) for v in labels]
    assert model.predict([[0], [100]]).tolist() == list(labels)
    assert linserve.evaluate(model, rows)["accuracy"] == approx(model.card.metrics.train["accuracy"])


def test_iris_with_default_options_is_a_good_model():
    iris = load_iris(as_frame=True)
    model = linserve.train(iris.data.assign(species=iris.target_names[iris.target]), target="species")
    assert "separation" in note_codes(model)
    assert model.card.converged
    assert model.card.metrics.test["accuracy"] >= 0.9


def test_separation_gets_a_penalty_unless_alpha_is_zero():
    frame = pd.DataFrame({"noise": [3, 1, 4, 1, 5, 9, 2, 6], "dose": [1, 2, 3, 4, 6, 7, 8, 9], "y": [0] * 4 + [1] * 4})
    model = linserve.train(frame, target="y")
    (note,) = model.card.notes
    assert (note.code, note.column) == ("separation", "dose")
    assert model.card.options["alpha"] > 0
    assert model.predict(frame).tolist() == frame.y.tolist()
    with pytest.raises(linserve.LinserveError, match="separated by 'dose'"):
        linserve.train(frame, target="y", alpha=0)


def test_a_class_that_is_wholly_held_out_leaves_the_model_unmeasured():
    frame = mixed_table(5, 100)
    frame.loc[held_out_rows(linserve.train(frame, target="grade", features="a"))[3], "grade"] = "rare"
    model = linserve.train(frame, target="grade", features="a")
    assert "rare" in model.card.classes
    assert model.card.metrics.test is None
    assert "not_measured" in note_codes(model)


def test_an_absurd_fixed_intercept_raises_no_warning():
    columns = {"a": [0.91, 3.98, 1.67, 0.82, 0.65, 1.2], "y": [1, 1, 1, 0, 0, 0]}
    model = linserve.train(columns, target="y", features="a^2,a", intercept=-1000, scale="minmax")
    assert np.isfinite(figures(model)).all()
