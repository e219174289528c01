"""`exposure`: an offset in the fit, and the term log(exposure) in the stored model."""

import numpy as np
import pytest
from pytest import approx

import linserve
from linserve.options.parsing import APPLIES_TO
from linserve.tables import limits
from tests.support.problems import figures, mixed_table

OPTIONS = {"target": "t", "features": "city,a", "exposure": "years", "algorithm": "poisson"}


def claims(rows=400, seed=0):
    frame, rng = mixed_table(seed, rows), np.random.default_rng(seed)
    frame["years"] = rng.lognormal(1, 1.5, rows)
    return frame.assign(t=rng.poisson(frame.years * np.exp(0.03 * (frame.a - 50) + (frame.city == "Nice"))))


@pytest.mark.parametrize("intercept", ["fit", 0])
def test_it_matches_statsmodels_in_any_count_of_blocks(monkeypatch, intercept):
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    monkeypatch.setattr(limits, "BLOCK_BYTES", 6000)
    frame = claims()
    formula = "t ~ city + a" + ("" if intercept else " - 1")
    peer = smf.glm(formula, frame, family=sm.families.Poisson(), var_weights=frame.w, exposure=frame.years).fit()
    model = linserve.train(frame, weights="w", intercept=intercept, **OPTIONS)
    assert figures(model) == approx(peer.params.to_numpy(), rel=1e-7)
    assert figures(model, "std_error") == approx(peer.bse.to_numpy(), rel=1e-5)
    assert model.predict(frame) == approx(peer.fittedvalues.to_numpy())
    null = peer.null_deviance if intercept else peer.family.deviance(frame.t, frame.years, frame.w)
    train = model.card.metrics.train
    assert (train["deviance"], train["null_deviance"], train["aic"]) == approx((peer.deviance, null, peer.aic))


def test_a_cross_validated_fit_is_that_of_the_rates_weighted_by_exposure():
    frame = claims().assign(years=2.0)
    counts = linserve.train(frame, alpha="auto", l1_ratio=0.5, **OPTIONS)
    plain = linserve.train(frame, alpha="auto", l1_ratio=0.5, **OPTIONS | {"exposure": None})
    assert counts.card.validation.cost == approx(plain.card.validation.cost, rel=1e-4)
    assert counts.predict(frame) == approx(plain.predict(frame))


@pytest.mark.parametrize("algorithm", APPLIES_TO["exposure"])
def test_a_stored_model_scales_with_the_exposure_and_explains_it(tmp_path, algorithm):
    frame = claims().assign(t=lambda frame: frame.t + 1)
    model = linserve.train(frame, store=tmp_path, **OPTIONS | {"algorithm": algorithm})
    assert [column.name for column in model.card.inputs] == ["city", "a", "years"]
    assert not any("years" in c.term for c in model.card.coefficients)
    assert model.predict(frame.assign(years=3 * frame.years)) == approx(3 * model.predict(frame))
    assert model.explain(frame).contributions["years"] == approx(np.log(frame.years) - np.log(frame.years).mean())
    again = linserve.train(frame, store=tmp_path, like="default")
    assert figures(again) == approx(figures(model))


@pytest.mark.parametrize("missing", ["auto", "drop", "impute"])
def test_a_row_without_its_exposure_is_dropped_and_never_imputed(missing):
    frame = claims()
    frame.loc[::3, "years"] = np.nan
    model = linserve.train(frame, missing=missing, **OPTIONS)
    assert figures(model) == approx(figures(linserve.train(frame.dropna(), **OPTIONS)))
    assert model.card.rows.used == len(frame.dropna())
    with pytest.raises(linserve.LinserveError, match="'years' is missing"):
        model.predict(frame)


def test_an_exposure_of_zero_is_dropped_with_a_target_of_zero_and_else_refused_with_its_row():
    frame = claims()
    frame.loc[5, ["years", "t"]] = 0
    assert figures(linserve.train(frame, **OPTIONS)) == approx(figures(linserve.train(frame.drop(5), **OPTIONS)))
    frame.loc[17, ["years", "t"]] = 0, 2
    with pytest.raises(linserve.LinserveError, match="must be above 0") as refusal:
        linserve.train(frame, **OPTIONS)
    assert (refusal.value.row, refusal.value.column) == (17, "years")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"features": "a,log(years)"}, "fixes the coefficient"),
        ({"exposure": "t"}, "both the target and the exposure"),
        ({"algorithm": "auto"}, "set algorithm to poisson"),
    ],
)
def test_a_clash_is_refused(changes, words):
    with pytest.raises(linserve.LinserveError, match=words):
        linserve.train(claims(), **OPTIONS | changes)
