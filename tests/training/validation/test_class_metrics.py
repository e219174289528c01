"""A classifier's positive class, threshold and metrics, against scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx
from sklearn import metrics

import linserve
from linserve.cli import main
from linserve.errors import Invalid
from linserve.interop.sklearn_export import to_sklearn
from linserve.report import make_report
from linserve.store.format.oldest import oldest_format
from tests.support.problems import mixed_table, note_codes
from tests.support.server import Server


def loans(seed=0, rows=1500, shift=-3.0):
    """About 6% are bad, which sorts first, and none is likely to be."""
    rng = np.random.default_rng(seed)
    rate = rng.uniform(-1, 1, rows).round(2)
    return pd.DataFrame({"rate": rate, "loan": np.where(rng.logistic(shift + rate) > 0, "bad", "good")})


def test_the_rare_class_is_positive_and_the_card_says_that_it_is_never_predicted():
    card = linserve.train(loans(), target="loan").card
    test = card.metrics.test
    assert card.options["positive"] == "bad"
    assert (test["precision"], test["recall"]) == (None, 0)
    assert (card.metrics.by_class["precision"], card.metrics.by_class["recall"]) == ([None, test["accuracy"]], [0, 1])
    assert [note.message[:35] for note in card.notes] == ["The class 'bad' is never predicted "]
    assert [name for name, value in test.items() if isinstance(value, list | dict)] == ["confusion"]
    assert card.metrics.baseline["accuracy"] == test["accuracy"]


def test_balanced_classes_keep_the_second_as_positive_and_weights_count():
    frame = loans(shift=-0.2)
    assert linserve.train(frame, target="loan").card.options["positive"] == "good"
    weighted = frame.assign(w=np.where(frame.loan == "bad", 1, 9))
    assert linserve.train(weighted, target="loan", weights="w").card.options["positive"] == "bad"


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("positive", ["bad", "good"])
def test_metrics_at_a_threshold_match_scikit_learn(positive, weights):
    frame = loans(shift=-1).assign(w=np.random.default_rng(1).uniform(0.2, 3, 1500))
    threshold = 0.3 if positive == "bad" else 0.7
    model = linserve.train(
        frame, target="loan", features="rate", positive=positive, threshold=threshold, weights=weights
    )
    actual, chance = frame.loan == positive, model.predict_proba(frame)[:, int(positive == "good")]
    found, w = linserve.evaluate(model, frame), {"sample_weight": weights and frame.w}
    assert ((model.predict(frame) == positive) == (chance > threshold)).all()
    assert [model.predict([[x]])[0] for x in frame.rate[:30]] == model.predict(frame[:30]).tolist()
    expected = {
        "auc": metrics.roc_auc_score(actual, chance, **w),
        "log_loss": metrics.log_loss(actual, chance, **w),
        "average_precision": metrics.average_precision_score(actual, chance, **w),
        "precision": metrics.precision_score(actual, chance > threshold, **w),
        "recall": metrics.recall_score(actual, chance > threshold, **w),
    }
    assert {name: found[name] for name in expected} == approx(expected)
    assert len(found.by_class["thresholds"]) > 2
    for row in found.by_class["thresholds"]:
        moved = linserve.evaluate(model, frame, threshold=row["threshold"])
        assert (row["precision"], row["recall"]) == approx((moved["precision"], moved["recall"]))
        assert row["recall"] == approx(metrics.recall_score(actual, chance > row["threshold"], **w))


def test_positive_picks_one_of_three_classes():
    frame = mixed_table(0)
    model = linserve.train(frame, target="grade", features="a,b")
    label = model.card.classes[1]
    found, predicted = linserve.evaluate(model, frame, positive=label), model.predict(frame).tolist()
    precisions, recalls, *_ = metrics.precision_recall_fscore_support(frame.grade, predicted)
    assert found.by_class == {"precision": approx(precisions), "recall": approx(recalls)}
    assert (found["precision"], found["recall"]) == approx((precisions[1], recalls[1]))
    chance = model.predict_proba(frame)[:, 1]
    assert found["average_precision"] == approx(metrics.average_precision_score(frame.grade == label, chance))


def test_a_request_keeps_the_second_class_unless_the_model_names_another():
    frame = loans()
    plain, named = (linserve.train(frame, target="loan", **more) for more in ({}, {"positive": "BAD"}))
    bad, good = plain.predict_proba(frame).T
    assert ((plain.predict(frame, threshold=0.93) == "good") == (good > 0.93)).all()
    assert ((named.predict(frame, threshold=0.07) == "bad") == (bad > 0.07)).all()
    assert "threshold_class" in [note.code for note in linserve.evaluate(plain, frame, threshold=0.93).notes]
    assert linserve.evaluate(plain, frame, positive="bad", threshold=0.07) == linserve.evaluate(
        named, frame, threshold=0.07
    )
    stored = linserve.train(frame, target="loan", threshold=0.07)
    assert ((stored.predict(frame) == "bad") == (bad > 0.07)).all()
    assert linserve.evaluate(stored, frame, positive="good")["confusion"] == stored.card.metrics.train_confusion
    assert "class_never_predicted" not in note_codes(stored)
    assert [oldest_format(model) for model in (plain, named, stored)] == [1, 2, 2]
    with pytest.raises(Invalid, match=r"threshold of 0\.07"):
        to_sklearn(stored)


@pytest.mark.parametrize(("labels", "positive"), [((False, True), False), ((False, True), 0), ((3, 7), 3.0)])
def test_positive_takes_a_label_of_any_type(labels, positive):
    frame = loans(shift=0)
    frame["loan"] = np.where(frame.loan == "bad", *labels)
    assert linserve.train(frame, target="loan", algorithm="logistic", positive=positive).card.family.cut.position == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "won", "positive": "maybe"}, "The classes of 'won' are"),
        ({"target": "grade", "threshold": 0.3}, "two classes, and this one has 3"),
        ({"target": "share", "algorithm": "logistic", "weights": "w", "threshold": 0.3}, "this one is a regression"),
        ({"target": "y", "threshold": 0.3}, "does not apply to algorithm linear"),
    ],
)
def test_misplaced_options_are_refused(options, message):
    with pytest.raises(Invalid, match=message):
        linserve.train(mixed_table(0).assign(share=np.linspace(0, 1, 300)), features="a", **options)


def test_like_and_the_gate_keep_what_a_threshold_means(tmp_path):
    def train(seed, shift=-3.0, **options):
        return linserve.train(loans(seed, shift=shift), store=tmp_path, **options).card

    train(0, target="loan", threshold=0.07)
    assert train(1, shift=1, like="default", promote="never").family.cut == (0, 0.07)
    assert "would be a probability of 'good', not of 'bad'" in train(1, target="loan").notes[-1].message
    assert "it has no threshold" in train(1, target="loan", positive="bad").notes[-1].message
    assert train(1, like="default", threshold=0.05).live
    assert train(1, like="default", reset="threshold").live


def test_the_commands_lead_with_auc_and_compare_with_the_test_rows(tmp_path):
    loans().to_csv(path := tmp_path / "loans.csv", index=False)

    def run(*words):
        result = CliRunner().invoke(main, [*words, str(path), "--store", str(tmp_path / "store")])
        assert result.exit_code == 0, result.output
        lines = result.stdout.splitlines()
        return [line.split() for line in lines[next(n for n, line in enumerate(lines) if line.startswith("metric")) :]]

    trained = run("train", "--target", "loan")
    assert trained[0] == ["metric", "train", "test", "95%", "interval", "baseline", "test", "-", "train"]
    assert [line[0] for line in trained[1:3]] == ["auc", "log_loss"]
    evaluated = run("evaluate", "default", "--positive", "bad", "--threshold", "0.05")
    assert evaluated[1][:2] == ["auc", trained[1][2]]
    recall = next(line for line in evaluated if line[:2] == ["recall", "(bad)"])
    assert float(recall[2]) > 0.5


@pytest.mark.slow
def test_the_report_shows_each_class_and_what_each_threshold_would_catch():
    model = linserve.train(loans(), target="loan")
    body, row = make_report(model, show_rows=False).body, model.card.metrics.by_class["thresholds"][0]
    assert f"{row['precision']:.1%}" in body.split('id="thresholds"')[1].split("</section>")[0]
    assert "Recall for <var>bad</var>" in body
    assert body.index("AUC on test rows") < body.index("Log loss on test rows") < body.index("Accuracy")


@pytest.mark.slow
def test_the_server_applies_a_stored_threshold_and_evaluates_at_another(tmp_path):
    frame = loans()
    model = linserve.train(frame, target="loan", threshold=0.07, store=tmp_path)
    with Server(tmp_path) as server:
        for asked, expected in ({}, ["good", "bad"]), ({"threshold": 0.5}, ["good", "good"]):
            assert server.post("/predict", json={"instances": [-1, 1]} | asked).json()["predictions"] == expected
        reply = server.post("/evaluate?threshold=0.05", data=frame.to_csv(index=False)).json()
    assert reply["metrics"] == linserve.evaluate(model, frame, threshold=0.05)
    assert (reply["positive"], reply["test"]["auc"]) == ("bad", model.card.metrics.test["auc"])
    assert "recall" not in reply["test"]


def test_the_scikit_learn_classifier_names_its_own_labels():
    frame = loans()
    card = linserve.Classifier().fit(frame[["rate"]], frame.loan).model_.card
    assert card.options["positive"] == "bad"
    assert [note.message[:16] for note in card.notes] == ["The class 'bad' "]
