"""Trained models' predictions, intervals and probabilities, beside statsmodels' on the same rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import linserve


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(5)
    columns = {"x": rng.uniform(1, 9, 90), "z": rng.normal(size=90), "w": rng.uniform(0.5, 2, 90)}
    table = pd.DataFrame(columns | {"g": rng.choice(["aaa", "bbb", "ccc"], 90), "h": rng.choice(["up", "down"], 90)})
    return table.assign(y=table.x + (table.g == "bbb") * table.z + rng.normal(size=90))


@pytest.mark.parametrize(
    ("features", "formula", "options"),
    [
        (["x", "z"], "x + z", {}),
        (["x", "z"], "0 + x + z", {"intercept": 0}),
        (["x", "g"], "x + g", {"weights": "w"}),
        (["log(x)", "z^2", "g*z", "g*h"], "np.log(x) + I(z**2) + g*z + g*h", {}),
    ],
)
def test_prediction_intervals(frame, features, formula, options):
    model = linserve.train(frame, target="y", features=features, **options)
    fit = smf.wls(f"y ~ {formula}", frame, weights=frame.w if "weights" in options else 1.0).fit()
    rows = frame.assign(x=frame.x * 2).head(20)
    expected = fit.get_prediction(rows, weights=1.0).conf_int(obs=True, alpha=0.1)
    assert_allclose(model.interval(rows.to_dict("records"), 0.9), expected, rtol=1e-9)


def test_an_offset_changes_no_interval(frame):
    plain = frame.assign(x=frame.x.round(2) * 100)
    shifted = plain.assign(x=plain.x + 1.7e9)
    intervals = [linserve.train(rows, target="y", features=["x", "g"]).interval(rows) for rows in (plain, shifted)]
    assert_allclose(*intervals, atol=1e-6)


def test_probabilities(frame):
    labelled = frame.assign(y=(frame.y > 5).astype(int))
    model = linserve.train(labelled, target="y", features=["z", "g"])
    assert_allclose(
        model.predict_proba(labelled)[:, 1], smf.logit("y ~ z + g", labelled).fit(disp=0).predict(), atol=1e-7
    )


def test_the_baseline_is_the_mean_prediction_of_the_training_rows(frame):
    gappy = frame.assign(z=frame.z.where(frame.w > 1), g=frame.g.where(frame.x > 3))
    model = linserve.train(gappy, target="y", features=["x", "g*z"], missing="impute")
    baseline, contributions = model.explain(gappy.to_dict("list"))
    assert baseline == pytest.approx(model.predict(gappy).mean())
    assert_allclose(baseline + sum(contributions.values()), model.predict(gappy))
