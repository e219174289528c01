"""A level whose rows all have one outcome."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from sklearn.metrics import log_loss

import linserve
from tests.support.problems import held_out_rows


def loans(rows_in_level, outcome):
    """About one loan in ten is bad, but every one in the level `odd` has the same outcome."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=600), "job": rng.choice(["fixed", "free"], 600)})
    frame["bad"] = (rng.logistic(frame.x - 2.5) > 0).astype(int)
    frame.loc[: rows_in_level - 1, ["job", "bad"]] = "odd", outcome
    return frame


@pytest.mark.parametrize(("rows", "outcome"), [(2, 0), (2, 1), (40, 0), (40, 1)])
def test_the_other_terms_of_a_logistic_fit_keep_their_coefficients_and_p_values(rows, outcome):
    frame = loans(rows, outcome)
    model, expected = linserve.train(frame, target="bad"), smf.logit("bad ~ x + job", frame[rows:]).fit(disp=0)
    found = model.coefficients("pandas").loc[["(intercept)", "job=free", "x"]]
    assert list(found.estimate) == approx(list(expected.params), rel=1e-5)
    assert list(found.p_value) == approx(list(expected.pvalues), rel=1e-3)
    assert 0 < model.predict_proba(frame[:rows])[:, 1 - outcome].sum() < 0.5
    assert model.card.metrics.test["auc"] > 0.6


def test_proportions_that_are_all_one_score_near_one_however_rare_a_success_is_elsewhere():
    frame = loans(40, 1).assign(bad=lambda frame: np.where(frame.job == "odd", 1, frame.bad / 10), trials=10)
    model = linserve.train(frame, target="bad", algorithm="logistic", weights="trials")
    assert 10 * (1 - model.predict(frame[:40])).sum() == approx(0.5, abs=0.01)


def test_a_category_that_decides_every_row_gets_a_penalty():
    frame = loans(40, 1).assign(bad=lambda frame: frame.job != "fixed")
    model = linserve.train(frame, target="bad")
    assert model.card.options["alpha"] > 0
    assert model.predict(frame).tolist() == frame.bad.tolist()


def test_gradient_descent_reaches_the_same_model():
    frame = loans(40, 0)
    exact, descended = (
        linserve.train(frame, target="bad", algorithm="logistic", solver=solver).predictor.parameters.weights
        for solver in ("exact", "gradient")
    )
    assert descended == approx(exact, abs=1e-3)


def choices(lacking, rows=500):
    """`lacking` maps a level to the classes that it never has."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(5, 2, rows), "g": rng.choice(list("pqrs"), rows)})
    frame["c"] = np.array(list("ABC"))[(np.outer(frame.x - 5, [0, 0.4, -0.3]) + rng.gumbel(size=(rows, 3))).argmax(1)]
    for level, classes in lacking.items():
        frame.loc[(frame.g == level) & frame.c.isin(list(classes)), "c"] = min(set("ABC") - set(classes))
    return frame


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lacking", [{"r": "C"}, {"p": "B"}, {"q": "A"}, {"p": "AB", "s": "B"}])
def test_a_level_that_lacks_one_of_three_classes_leaves_the_other_coefficients_unpenalised(lacking):
    frame = choices(lacking)
    model = linserve.train(frame, target="c")
    expected = smf.mnlogit("k ~ x + g", frame.assign(k=frame.c.map("ABC".index))).fit(maxiter=20, disp=0)
    found = model.coefficients("pandas")
    for column, label in enumerate("BC"):
        assert found.estimate[label, "x"] == approx(expected.params[column]["x"], rel=1e-5)
        for term, theirs in {"(intercept)": "Intercept", "x": "x", "g=q": "g[T.q]", "g=r": "g[T.r]"}.items():
            error = expected.bse[column][theirs]
            assert found.std_error[label, term] == approx(error if error < 50 else np.nan, rel=1e-4, nan_ok=True)
    for level, classes in lacking.items():
        rows = model.predict_proba(frame[frame.g == level]).sum(axis=0)
        assert all(0.4 < rows["ABC".index(label)] < 0.5 for label in classes)
    assert "separation" in [note.code for note in model.card.notes]


def test_an_empty_cell_does_not_hide_a_separation_by_a_number():
    frame = choices({"r": "C"})
    frame["x"] += 100 * (frame.c == "B")
    assert linserve.train(frame, target="c").card.options["alpha"] > 0


def test_descent_takes_a_penalty_for_an_empty_cell():
    card = linserve.train(choices({"r": "C"}, rows=150), target="c", solver="gradient", test_size=0).card
    assert card.converged
    assert card.options["alpha"] > 0


def test_a_cell_that_only_the_test_rows_fill_is_measured_without_a_penalty():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"x": rng.normal(size=600), "job": rng.choice(["fixed", "free", "odd"], 600)})
    frame["plan"] = rng.choice(["a", "b", "c"], 600)
    held_out = frame.index[held_out_rows(linserve.train(frame, target="plan"))]
    frame.loc[(frame.plan == "c") & (frame.job == "odd") & ~frame.index.isin(held_out), "job"] = "free"
    model, trial = (linserve.train(rows, target="plan") for rows in (frame, frame.drop(held_out)))
    chances = trial.predict_proba(frame.loc[held_out])
    assert model.card.metrics.test["log_loss"] == approx(log_loss(frame.plan[held_out], chances), rel=1e-3)
