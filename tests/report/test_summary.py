"""`summary()` and the frames say what statsmodels says, for every kind of model."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx

import linserve
from linserve.errors import Invalid
from linserve.options import ALGORITHMS

rng = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": rng.uniform(1, 5, 120), "z": rng.normal(size=120), "kind": rng.choice(list("abc"), 120)})
TABLE = TABLE.assign(
    y=np.exp(0.1 * TABLE.x + rng.normal(0, 0.4, 120)),
    n=rng.poisson(TABLE.x),
    won=rng.binomial(1, TABLE.x / 6),
    twice=2 * TABLE.x,
    shop=np.arange(120) % 40,
)


def figures(text, start):
    """The numbers on the line that starts so."""
    (line,) = [line.strip().removeprefix(start) for line in text.splitlines() if line.strip().startswith(start)]
    return [float(number) for number in re.findall(r"-?\d+\.?\d*(?:e-?\d+)?", line)]


@pytest.mark.parametrize("formula", ["y ~ x + z + kind", "y ~ x + z - 1", "np.log(y) ~ x + I(x**2) + z"])
def test_least_squares_has_the_lines_of_lm(formula):
    text, fit = linserve.train(formula, TABLE).summary(), smf.ols(formula, TABLE).fit()
    assert figures(text, "z ") == approx([fit.params.z, fit.bse.z, fit.tvalues.z, fit.pvalues.z], rel=6e-3)
    assert figures(text, "Residual standard error:") == approx([fit.scale**0.5, fit.df_resid], rel=1e-3)
    assert figures(text, "Multiple R-squared:") == approx([fit.rsquared, fit.rsquared_adj], rel=1e-3)
    expected = [fit.fvalue, fit.df_model, fit.df_resid, max(fit.f_pvalue, 2.2e-16)]
    assert figures(text, "F-statistic:") == approx(expected, rel=1e-3)


def test_residuals_are_those_of_the_stored_fit_to_the_training_rows():
    expected = smf.ols("y ~ x", TABLE).fit().resid.quantile([0, 0.25, 0.5, 0.75, 1])
    for options in ({}, {"test_data": TABLE.assign(y=50.0)}):
        lines = linserve.train("y ~ x", TABLE, **options).summary().splitlines()
        assert list(map(float, lines[lines.index("Residuals:") + 2].split())) == approx(list(expected), rel=1e-3)


def test_a_glm_has_the_lines_of_glm():
    text = linserve.train("n ~ z + kind + offset(log(x))", TABLE, algorithm="poisson").summary()
    fit = smf.glm("n ~ z + kind", TABLE, family=sm.families.Poisson(), exposure=TABLE.x).fit()
    assert "n ~ z + kind + offset(log(x))" in text
    assert "Pr(>|z|)" in text
    assert figures(text, "Null deviance:") == approx([fit.null_deviance, 119], rel=1e-5)
    assert figures(text, "Residual deviance:") == approx([fit.deviance, fit.df_resid], rel=1e-5)
    assert figures(text, "AIC:") == approx([fit.aic], rel=1e-5)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_shows_its_estimates(algorithm):
    model = linserve.train(
        "won ~ x" if algorithm == "logistic" else "y ~ x", TABLE.round({"y": 0}).query("y > 0"), algorithm=algorithm
    )
    text, frame = model.summary(), model.coefficients()
    assert text.startswith(ALGORITHMS[algorithm].title)
    assert repr(text) == text
    assert frame["term"].to_list() == ["(intercept)", "x"]
    assert (figures(text, "x ") or [0])[0] == approx(frame["estimate"][1], rel=1e-3)


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ x", {"std_errors": "hc3"}, r"\(HC3\)(.|\n)*F-statistic \(classical\)"),
        ("y ~ x", {"group_by": "shop"}, "clustered by 'shop', which has 40 groups; t tests on 39 DF"),
        ("y ~ x + twice", {}, r"twice +NA +NA +NA +NA(.|\n)*on 1 and 118 DF"),
        ("y ~ x + z", {"algorithm": "lasso", "alpha": 10}, r"Penalty: alpha = 10(.|\n)*\nz +\.\nNonzero: 0 of 2"),
        ("kind ~ x", {}, r"against a\.(.|\n)*for class b:(.|\n)*for class c:"),
        ("n ~ x + z", {"curves": True}, r"Smooth terms:\n +Shape +edf +Importance\ncurve\(x\) .*rising"),
    ],
)
def test_it_says_how_the_model_was_fitted(formula, options, expected):
    assert re.search(expected, linserve.train(formula, TABLE, **options).summary())


def test_a_model_without_its_sample_or_metrics_has_a_summary(tmp_path):
    from sklearn.linear_model import LinearRegression

    linserve.train("y ~ x", TABLE, store=tmp_path)
    imported = linserve.from_sklearn(LinearRegression().fit(TABLE[["x"]], TABLE.y))
    for model in (imported, linserve.Store(tmp_path).load("default", training_data=False)):
        assert figures(model.summary(), "x ")[0] == approx(np.polyfit(TABLE.x, TABLE.y, 1)[0], rel=1e-3)


def test_a_name_cannot_drive_the_terminal():
    text = linserve.train(TABLE[["x", "y"]].rename(columns={"x": "a\x1b[2J\nb"}), target="y").summary()
    assert "\x1b" not in text
    assert r"a\x1b[2J\nb" in text


def test_the_frames():
    fit, model = smf.ols("y ~ x", TABLE).fit(), linserve.train("y ~ x", TABLE)
    expected = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    assert model.coefficients().drop("term").to_numpy() == approx(expected)
    assert model.coefficients("pandas").loc["x"].to_numpy() == approx(expected[1])
    assert linserve.train("kind ~ x", TABLE).coefficients("pandas").index.names == ["class", "term"]
    assert linserve.train("y ~ x", TABLE, algorithm="ridge").coefficients()["p_value"].to_list() == [None, None]
    assert linserve.train("n ~ x + z", TABLE, curves=True).effects()["term"][0] == "curve(x)"
    for mistake in (model.effects, lambda: model.coefficients("arrow")):
        with pytest.raises(Invalid):
            mistake()
