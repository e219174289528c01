"""What `increasing` and `decreasing` do where the data disagree with them."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import linserve
from linserve.training.methods.additive import sampling
from tests.support.problems import note_codes


def inputs(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"]), rng


@pytest.mark.parametrize("is_sampled", [False, True])
def test_constrained_counts_still_add_up_to_their_total(is_sampled, monkeypatch):
    frame, rng = inputs(4000)
    frame["y"] = rng.poisson(np.exp(2 - frame.x**2 + 0.3 * frame.z))
    if is_sampled:
        monkeypatch.setattr(sampling, "MOST_ROWS", 1500)
        monkeypatch.setattr(sampling, "FEWEST_ROWS", 1500)
    model = linserve.train(frame, target="y", algorithm="poisson", curves=True, increasing=["x"])
    assert model.predict(frame).sum() == approx(frame.y.sum(), rel=0.03 if is_sampled else 0.005)


def test_constrained_probabilities_still_average_to_the_share_of_the_class():
    frame, rng = inputs(4000)
    frame["y"] = rng.logistic(size=4000) < 1.5 * frame.x**2 + frame.x + frame.z - 3
    model = linserve.train(frame, target="y", curves=True, increasing=["x"])
    assert np.asarray(model.predict_proba(frame))[:, 1].mean() == approx(frame.y.mean(), rel=0.01)


def test_many_levels_take_over_what_a_constraint_denies_to_an_input():
    frame, rng = inputs(4000)
    shop = rng.integers(200, size=4000)
    frame = frame.assign(shop=[f"shop {each}" for each in shop], x=shop / 50 + 0.3 * frame.x)
    frame["y"] = -frame.x + rng.normal(size=200)[shop] + 0.2 * frame.z
    model = linserve.train(frame.drop(columns="z"), target="y", curves=True, increasing=["x"])
    assert model.card.metrics.test["rmse"] < 0.45


def test_a_note_names_the_class_when_a_direction_erases_an_effect():
    frame, rng = inputs(1000)
    frame["y"] = np.where(rng.logistic(size=1000) < 2 * frame.x - 1, "bad", "good")
    wrong = linserve.train(frame, target="y", curves=True, increasing=["x", "z"])
    (note,) = (note for note in wrong.card.notes if note.code == "against_direction")
    assert "the probability of 'good' only rise with 'x'" in note.message
    right = linserve.train(frame, target="y", curves=True, decreasing=["x", "z"])
    assert "against_direction" not in note_codes(right)


def test_a_direction_is_that_of_the_positive_class_if_one_is_given():
    frame, rng = inputs(1000)
    frame["y"] = np.where(rng.logistic(size=1000) < 2 * frame.x - 1, "bad", "good")
    model = linserve.train(frame, target="y", curves=True, positive="bad", increasing="x")
    chance_of_bad = model.predict_proba({"x": np.linspace(-2, 2, 50), "z": np.zeros(50)})[:, 0]
    assert (np.diff(chance_of_bad) >= 0).all()
    assert np.ptp(chance_of_bad) > 0.5
    assert linserve.train(frame, like=model).predict_proba(frame) == approx(model.predict_proba(frame))

    wrong = linserve.train(frame, target="y", curves=True, positive="bad", decreasing="x")
    assert any("the probability of 'bad' only fall with 'x'" in note.message for note in wrong.card.notes)


@pytest.mark.parametrize("options", [{"decreasing": "x"}, {"increasing": "x", "threshold": 0.2}], ids=str)
def test_a_direction_refers_to_the_same_class_as_a_threshold_also_in_a_retrain(options):
    frame, rng = inputs(2000)
    frame["y"] = np.where(rng.logistic(size=2000) < 2 * frame.x - 5, "bad", "good")
    model = linserve.train(frame, target="y", curves=True, **options)
    assert model.card.options["positive"] == "bad"
    for each in (model, linserve.train(frame, like=model)):
        assert "against_direction" not in note_codes(each)
        assert each.card.metrics.test["auc"] > 0.8
